// A view is the list's search, filters, order and page. Its serialized form is the URL fragment.

import { CLEAN_SETTING, RESULT_LABELS, attackRecords, cleanRecords, getClassName, texts } from "./data.js";

export const MAX_SEARCH_LENGTH = 500;
const FRAGMENT_PREFIX = "#examples";
const FIELD_GETTERS = {
  run: (record) => record.cell.run,
  defense: (record) => record.cell.defense,
  attack: (record) => record.cell.attack,
  setting: (record) => record.cell.setting,
  class: (record) => getClassName(record),
  origin: (record) => record.origin,
};
const CONDITIONS = {
  edited: {
    label: "Edited by the defense",
    test: (record) => record.perturbedPrediction.inputId !== record.perturbedId,
  },
  flagged: {
    label: "Flagged or rejected",
    test: (record) => record.perturbedPrediction.detectorStatus,
  },
  "false-alarm": {
    label: "False alarms",
    test: (record) => record.originalPrediction.detectorStatus,
  },
  hidden: {
    label: "Hidden characters",
    test: (record) => texts[record.perturbedId].suspiciousOffsets.length,
  },
  certified: { label: "Certified", test: (record) => record.isCertified },
};
const ORDERS = {
  "": { label: "By defense", getKey: () => 0 },
  example: { label: "By example", getKey: (record) => record.index },
  edits: { label: "Fewest edits", getKey: (record) => record.changedWordCount || Number.MAX_VALUE },
  queries: { label: "Fewest queries", getKey: (record) => record.queryCount || Number.MAX_VALUE },
};

/** The valid values of each enumerated parameter, with their labels. "" is the default. */
export const PARAMETER_OPTIONS = buildParameterOptions();
const PARAMETER_NAMES = [...PARAMETER_OPTIONS.keys(), "search", "page"];

function buildParameterOptions() {
  const options = new Map();
  const addParameter = (name, entries) => options.set(name, new Map([["", "All"], ...entries]));
  const getLabels = (entries) => entries.map(([value, { label }]) => [value, label]);
  for (const [name, getValue] of Object.entries(FIELD_GETTERS)) {
    const values = [...new Set(attackRecords.map(getValue))].filter(Boolean);
    if (name === "class") values.sort(new Intl.Collator("en", { numeric: true }).compare);
    addParameter(name, values.map((value) => [value, value]));
  }
  options.get("setting").set("", "All attacks").set(CLEAN_SETTING, CLEAN_SETTING);
  const conditions = Object.entries(CONDITIONS).filter(([, { test }]) => attackRecords.some(test));
  addParameter("only", getLabels(conditions));
  addParameter("result", Object.entries(RESULT_LABELS));
  addParameter("order", getLabels(Object.entries(ORDERS)));
  return options;
}

export function isViewFragment(fragment) {
  return fragment === FRAGMENT_PREFIX || fragment.startsWith(`${FRAGMENT_PREFIX}?`);
}

export function formatFragment(view) {
  const entries = PARAMETER_NAMES.map((name) => [name, view[name]]).filter(
    ([name, value]) => value && !(name === "page" && value === 1),
  );
  return entries.length ? `${FRAGMENT_PREFIX}?${new URLSearchParams(entries)}` : FRAGMENT_PREFIX;
}

/** Parses an untrusted fragment. `ignoredNames` lists the parameters with an unknown value. */
export function parseFragment(fragment) {
  const parameters = new URLSearchParams(fragment.slice(FRAGMENT_PREFIX.length));
  const view = {
    search: (parameters.get("search") ?? "").slice(0, MAX_SEARCH_LENGTH),
    page: Math.max(1, Number.parseInt(parameters.get("page"), 10) || 1),
    ignoredNames: [],
  };
  for (const [name, options] of PARAMETER_OPTIONS) {
    const value = parameters.get(name) ?? "";
    view[name] = options.has(value) ? value : "";
    if (!options.has(value)) view.ignoredNames.push(name);
  }
  // A clean record has no attack.
  if (view.setting === CLEAN_SETTING) Object.assign(view, { attack: "", origin: "" });
  return view;
}

/** Returns the view's records in order, and the count of each result before the result filter. */
export function selectRecords(view, query) {
  const predicates = Object.entries(FIELD_GETTERS)
    .filter(([name]) => view[name])
    .map(([name, getValue]) => (record) => getValue(record) === view[name]);
  if (view.only) predicates.push(CONDITIONS[view.only].test);
  predicates.push((record) => query.matchesRecord(record));
  const candidates = (view.setting === CLEAN_SETTING ? cleanRecords : attackRecords).filter(
    (record) => predicates.every((predicate) => predicate(record)),
  );
  const resultCounts = new Map([["", candidates.length]]);
  for (const { result } of candidates) resultCounts.set(result, (resultCounts.get(result) ?? 0) + 1);
  const { getKey } = ORDERS[view.order];
  const records = candidates
    .filter((record) => !view.result || record.result === view.result)
    .sort((left, right) => getKey(left) - getKey(right));
  return { records, resultCounts };
}
