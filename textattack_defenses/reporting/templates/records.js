// Rendering of one record: its header, texts and predictions.

import { CLEAN_SETTING, RESULT_LABELS, getClassName, hasMultipleRuns, texts } from "./data.js";
import { createElement, formatCount, formatInteger } from "./dom.js";
import { renderDiff } from "./texts.js";
import { formatFragment } from "./view.js";

const createBold = (text) => createElement("b", "", text);
const createSpan = (...children) => createElement("span", "", ...children);

function renderPrediction(record, { label, percentage, detectorStatus }) {
  const element = createElement("div", "prediction");
  if (detectorStatus) {
    element.append(createElement("span", "badge detector-status", detectorStatus), " ");
  }
  const isCorrect = label === record.label;
  // A bare index would read as part of the percentage.
  const name = getClassName(record, label).replace(/^\d+$/, "class $&");
  const text = `${isCorrect ? "✓" : "✗"} ${name}`;
  element.append(createElement("b", isCorrect ? "correct" : "incorrect", text), ` ${percentage}%`);
  return element;
}

function createTextRow(className, label, ...children) {
  const labelElement = createElement("div", "row-label", label);
  return createElement("div", `text-row ${className}`, labelElement, ...children);
}

/** Renders the text that the defense passed to the victim, if it differs from text `textId`. */
function renderRestoredRow(textId, { inputId }, query) {
  if (inputId === textId) return "";
  const { isRewritten } = texts[inputId];
  const options = { className: "defense", query, showDeletions: !isRewritten, showInsertions: true };
  const diff = renderDiff(textId, inputId, options);
  return isRewritten
    ? createTextRow("restored rewritten", "↳ Replaced", diff)
    : createTextRow("restored", "↳ Restored", diff);
}

/** Explains why a record's attacked text is its original. */
function describeMissingEdit({ cell, result, isExcluded, wordCount, queryCount }) {
  if (isExcluded) {
    return "Skipped: its goal does not apply to this example, as in the target class.";
  }
  if (result === "skipped") {
    const model = cell.setting === "SAE" ? "bare victim" : "model";
    return `Skipped: the ${model} already misclassifies the original.`;
  }
  if (!wordCount) return "No edit: the text has no words.";
  if (cell.setting === "Audit") {
    return "No edit: no attack found a worse text within the threat model.";
  }
  if (queryCount === null) return "No edit: the replayed log has the unchanged text.";
  const cost = formatCount(queryCount, "query", "queries");
  return `No edit: the attack returned the original text after ${cost}.`;
}

function formatResult({ cell, result, robustSeedCount, seedCount }) {
  if (result !== "seed-dependent") return RESULT_LABELS[result];
  const label = RESULT_LABELS[cell.setting === CLEAN_SETTING ? "correct" : "robust"];
  return `${label} on ${robustSeedCount} of ${seedCount} seeds`;
}

function formatCosts({ originalId, perturbedId, changedWordCount, wordCount, ...record }) {
  const changes =
    changedWordCount > wordCount
      ? `${formatCount(changedWordCount, "word")} changed or added`
      : `${formatInteger(changedWordCount)} of ${formatCount(wordCount, "word")}`;
  const costs = [
    originalId !== perturbedId && changes,
    record.queryCount && formatCount(record.queryCount, "query", "queries"),
    record.passCount && formatCount(record.passCount, "pass", "passes"),
  ];
  return costs.filter(Boolean).join(" · ");
}

function renderRecordHeader(record) {
  const { run, defense, attack, setting, threatModel } = record.cell;
  const isClean = setting === CLEAN_SETTING;
  const exampleLink = Object.assign(createElement("a", "example-link", `#${record.index}`), {
    href: formatFragment({ run: hasMultipleRuns ? run : "", search: `#${record.index}` }),
    title: "Show this example under every defense and attack",
  });
  const attackDetails = () => [
    createSpan(createBold(defense), " against ", createBold(attack), ` (${setting})`),
    createSpan("threat model ", createBold(threatModel)),
  ];
  const children = [
    createElement("span", `badge result ${record.result}`, formatResult(record)),
    record.isCertified && createElement("span", "badge certified", "Certified"),
    exampleLink,
    hasMultipleRuns && createSpan("run ", createBold(run)),
    ...(isClean ? [createSpan(createBold(defense), " without an attack")] : attackDetails()),
    createSpan("true class ", createBold(getClassName(record))),
    record.origin && createSpan(`found by ${record.origin}`),
    record.violations && createSpan(`exceeds the limit on ${record.violations}`),
    !isClean && createElement("span", "cost", formatCosts(record)),
  ];
  return createElement("div", "record-header", ...children.filter(Boolean));
}

export function renderRecord(record, query) {
  const { originalId, perturbedId, originalPrediction, perturbedPrediction } = record;
  const renderRows = (label, textId, prediction, options) => [
    createTextRow(
      label.toLowerCase(),
      label,
      renderDiff(originalId, perturbedId, { className: "attacker", query, ...options }),
      renderPrediction(record, prediction),
    ),
    renderRestoredRow(textId, prediction, query),
  ];
  const rows = renderRows("Original", originalId, originalPrediction, { showDeletions: true });
  if (perturbedId !== originalId) {
    rows.push(...renderRows("Attacked", perturbedId, perturbedPrediction, { showInsertions: true }));
  } else if (record.cell.setting !== CLEAN_SETTING) {
    const reason = createElement("div", "reason", describeMissingEdit(record));
    rows.push(createTextRow("attacked", "Attack", reason));
  }
  return createElement("li", "", renderRecordHeader(record), ...rows);
}
