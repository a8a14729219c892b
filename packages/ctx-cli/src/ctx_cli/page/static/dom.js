// Builds elements. A string only ever becomes a text node, so no file name or word is read as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, { class: classes, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (classes) node.className = classes;
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Leaves the content alone if it would be the same, so that no click or focus is lost to a redraw. */
export function fill(node, ...children) {
  const fresh = element("div", {}, ...children).childNodes;
  const same =
    fresh.length === node.childNodes.length && [...fresh].every((each, i) => each.isEqualNode(node.childNodes[i]));
  if (!same) node.replaceChildren(...fresh);
}

export function icon(name) {
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const node = svg("svg");
  node.classList.add("icon");
  node.ariaHidden = "true";
  node.appendChild(svg("use")).setAttribute("href", `#icon-${name}`);
  return node;
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(Object.fromEntries(new FormData(form)));
  });
}

/** What a view shows in place of photos. Without a title it is hidden. */
export function showEmpty(section, title, detail, mood = "") {
  const node = $(".empty", section);
  node.hidden = !title;
  node.dataset.mood = mood;
  fill(node, title && [element("h3", {}, title), element("p", {}, detail)]);
}
