// The view is in the URL's fragment, so a reload and the back button keep it.

export function route() {
  const [view, query] = location.hash.slice(1).split("?");
  const known = ["ranking", "answers", "search"].includes(view);
  return { view: known ? view : "questions", query: Object.fromEntries(new URLSearchParams(query)) };
}

export const link = (view, query) => `#${view}${query ? `?${new URLSearchParams(query)}` : ""}`;
export const go = (view, query) => location.assign(link(view, query));
