// The entry point: browser history, and the layout of wide tables.

import { focusElement } from "./dom.js";
import { ExampleList } from "./list.js";
import { formatFragment, isViewFragment, parseFragment } from "./view.js";

// History. Each entry's state holds its view, which a section's fragment such as #setup-1 lacks.

const exampleList = new ExampleList(navigateToView);
// Consecutive changes of one control, such as keystrokes, share a history entry.
let lastControlName;

function showView(fragment) {
  exampleList.render(parseFragment(fragment));
  document.getElementById("examples-link").href = formatFragment(exampleList.view);
}

function navigateToView(view, controlName) {
  const fragment = formatFragment(view);
  const isSameEntry = fragment === location.hash || (controlName && controlName === lastControlName);
  lastControlName = controlName;
  // The entry is written first, because the browser stores the current scroll position with it.
  // Safari throws above 100 writes in 10 seconds, which must not prevent the rendering.
  try {
    history[isSameEntry ? "replaceState" : "pushState"]({ fragment }, "", fragment);
  } finally {
    showView(fragment);
  }
}

/** Shows the current history entry, after a load, a reload, Back, Forward or an edited address. */
function restoreHistoryEntry() {
  lastControlName = undefined;
  if (history.state) {
    showView(history.state.fragment);
    const link = document.links[history.state.linkIndex];
    if (link) focusElement(link);
    return;
  }
  const hasView = isViewFragment(location.hash);
  const fragment = hasView ? location.hash : formatFragment(exampleList.view ?? {});
  history.replaceState({ fragment }, "");
  showView(fragment);
  if (hasView) exampleList.focusHeading();
}

function handleLinkClick(event) {
  const link = event.target.closest("a[href]");
  const isModified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || isModified || !isViewFragment(link.hash)) return;
  event.preventDefault();
  history.replaceState({ ...history.state, linkIndex: [...document.links].indexOf(link) }, "");
  navigateToView(parseFragment(link.hash));
  exampleList.focusHeading();
}

// Tables. CSS cannot stack several sticky columns without their widths.

function updateTableLayout(container) {
  let stickyWidth = 0;
  container.querySelectorAll(".column-names .identifier").forEach((header, index) => {
    container.style.setProperty(`--identifier-offset-${index}`, `${stickyWidth}px`);
    stickyWidth += header.getBoundingClientRect().width;
  });
  container.style.setProperty("--sticky-width", `${stickyWidth}px`);
  const { scrollWidth, clientWidth, scrollHeight, clientHeight } = container;
  container.classList.toggle("is-overflowing", scrollWidth > clientWidth);
  // A table that cannot scroll needs no tab stop.
  container.tabIndex = scrollWidth > clientWidth || scrollHeight > clientHeight ? 0 : -1;
}

const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) updateTableLayout(target);
});
for (const container of document.querySelectorAll(".scroll-container")) {
  resizeObserver.observe(container);
}
document.addEventListener("click", handleLinkClick);
window.addEventListener("popstate", restoreHistoryEntry);
restoreHistoryEntry();
