// Element construction and formatting. User-supplied text becomes text nodes, never HTML.

export function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function createButton(className, ...children) {
  return Object.assign(createElement("button", className, ...children), { type: "button" });
}

/** Moves the keyboard focus to any element, without scrolling. */
export function focusElement(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

export function formatInteger(value) {
  return value.toLocaleString("en");
}

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${formatInteger(count)} ${count === 1 ? singular : plural}`;
}
