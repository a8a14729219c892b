// How each possible answer is named, coloured and typed.

import { state } from "./store.js";

const FIXED = {
  yes: { title: "Yes", key: "Y", icon: "yes", colour: "var(--yes)" },
  no: { title: "No", key: "N", icon: "no", colour: "var(--no)" },
  none: { title: "None", key: "N", icon: "no", colour: "var(--no)" },
  skip: { title: "Skip", key: "S", icon: "skip", colour: "var(--faint)" },
};

export const isBinary = () => state.labels.includes("yes");
export const negative = () => state.labels.at(isBinary() ? 0 : -1);

export function choice(label) {
  if (Object.hasOwn(FIXED, label)) return { label, ...FIXED[label] };
  const index = state.labels.indexOf(label);
  const hue = 165 + ((index * 87) % 260); // never the red of "none"
  return {
    label,
    title: label,
    key: index < 9 ? `${index + 1}` : "",
    colour: `oklch(var(--lightness) 0.13 ${hue > 355 ? hue + 55 : hue})`,
  };
}

export const choices = () => [...(isBinary() ? ["yes", "no"] : state.labels), "skip"].map(choice);

export function tinted(node, label) {
  node.style.setProperty("--tint", label ? choice(label).colour : "");
  return node;
}
