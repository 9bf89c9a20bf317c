// The list of examples and its controls, which display a view and report changes to it.

import { CLEAN_SETTING } from "./data.js";
import { createButton, createElement, focusElement, formatCount, formatInteger } from "./dom.js";
import { renderRecord } from "./records.js";
import { SearchQuery } from "./search.js";
import { MAX_SEARCH_LENGTH, PARAMETER_OPTIONS, formatFragment, selectRecords } from "./view.js";

const PAGE_SIZE = 20;

export class ExampleList {
  section = document.getElementById("examples");
  form = document.getElementById("filters");
  tally = document.getElementById("tally");
  recordList = document.getElementById("record-list");
  clearButton = document.getElementById("clear-filters");
  pageButtons = this.section.querySelectorAll("[data-page-offset]");

  /** `onChange` receives the requested view, and the name of the control that was used, if any. */
  constructor(onChange) {
    this.onChange = onChange;
    this.initializeForm();
    this.initializeTally();
    for (const button of this.pageButtons) {
      button.addEventListener("click", () => this.changePage(button));
    }
    this.clearButton.addEventListener("click", () => {
      this.onChange({});
      this.focusHeading();
    });
    document.getElementById("example-browser").hidden = false;
  }

  initializeForm() {
    for (const select of this.form.querySelectorAll("select")) {
      for (const [value, label] of PARAMETER_OPTIONS.get(select.name)) {
        select.append(new Option(label, value));
      }
      // "All" and a field's only value select the same records.
      select.parentElement.hidden = select.length <= (select.name === "only" ? 1 : 2);
    }
    this.form.elements.search.maxLength = MAX_SEARCH_LENGTH;
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.form.addEventListener("input", ({ target: { name, value } }) => {
      const view = { ...this.view, [name]: value, page: 1 };
      // Clean and attacked records have different results.
      if ((view.setting === CLEAN_SETTING) !== (this.view.setting === CLEAN_SETTING)) view.result = "";
      this.onChange(view, name);
    });
  }

  initializeTally() {
    for (const [result, label] of PARAMETER_OPTIONS.get("result")) {
      const button = createButton(result, `${label} `, createElement("b"));
      button.value = result;
      button.addEventListener("click", () => {
        this.onChange({ ...this.view, result: result === this.view.result ? "" : result, page: 1 });
      });
      this.tally.append(button);
    }
  }

  changePage(button) {
    this.onChange({ ...this.view, page: this.view.page + Number(button.dataset.pageOffset) });
    const isAboveList = this.tally.parentElement.contains(button);
    // The upper buttons keep the focus, so that they can be pressed repeatedly.
    if (!isAboveList || button.disabled) focusElement(this.recordList.firstElementChild);
    if (!isAboveList) this.tally.parentElement.scrollIntoView();
  }

  focusHeading() {
    this.section.scrollIntoView();
    focusElement(this.section.querySelector("h2"));
  }

  render(view) {
    const query = new SearchQuery(view.search);
    const { records, resultCounts } = selectRecords(view, query);
    const pageCount = Math.max(1, Math.ceil(records.length / PAGE_SIZE));
    this.view = { ...view, page: Math.min(view.page, pageCount) };
    const start = (this.view.page - 1) * PAGE_SIZE;
    const pageRecords = records.slice(start, start + PAGE_SIZE);
    this.recordList.replaceChildren(...pageRecords.map((record) => renderRecord(record, query)));
    const range = `${formatInteger(start + 1)}–${formatInteger(start + pageRecords.length)} of `;
    document.getElementById("record-count").textContent = records.length
      ? `${pageCount > 1 ? range : ""}${formatCount(records.length, "record")}`
      : "No record matches.";
    document.getElementById("page-number").textContent =
      `Page ${formatInteger(this.view.page)} of ${formatInteger(pageCount)}`;
    for (const button of this.pageButtons) {
      const targetPage = this.view.page + Number(button.dataset.pageOffset);
      button.disabled = targetPage < 1 || targetPage > pageCount;
      button.parentElement.hidden = pageCount === 1;
    }
    this.updateControls(resultCounts);
  }

  updateControls(resultCounts) {
    const { view } = this;
    for (const control of this.form.elements) {
      // An assignment would move the caret, and interrupt an input method.
      if (control.value !== view[control.name]) control.value = view[control.name];
    }
    for (const name of ["attack", "origin"]) {
      this.form.elements[name].disabled = view.setting === CLEAN_SETTING;
    }
    for (const button of this.tally.children) {
      const count = resultCounts.get(button.value) ?? 0;
      const isSelected = button.value === view.result;
      button.lastElementChild.textContent = formatInteger(count);
      button.ariaPressed = String(isSelected);
      button.hidden = !count && !isSelected && button.value !== "";
    }
    this.clearButton.hidden = formatFragment({ ...view, page: 1 }) === formatFragment({});
    const notice = document.getElementById("ignored-filters");
    notice.hidden = !view.ignoredNames.length;
    notice.textContent =
      `The address has a value that is not in this report for: ${view.ignoredNames.join(", ")}. ` +
      "The list ignores it.";
  }
}
