// Numbers as people say them.

export const number = (value) => Math.round(value).toLocaleString("en");
export const counted = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const range = ({ low, high }) => (low < high ? `${number(low)} to ${number(high)}` : "");

export function percent(probability) {
  return probability > 0.99 ? ">99%" : probability < 0.01 ? "<1%" : `${Math.round(100 * probability)}%`;
}

export function duration(seconds) {
  if (seconds < 55) return `${Math.max(5, 5 * Math.round(seconds / 5))} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
