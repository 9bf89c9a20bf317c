// The records and texts that `examples.py` and `text_store.py` serialize.

export const CLEAN_SETTING = "Clean";
export const RESULT_LABELS = {
  adversarial: "Broken",
  "seed-dependent": "Depends on the seed",
  robust: "Held",
  misclassified: "Wrong even unattacked",
  skipped: "Not attacked",
  correct: "Correct",
  incorrect: "Wrong",
};

const data = JSON.parse(document.getElementById("examples-data").textContent);
const textCache = [];

export const { hasEvasionAttacks } = data;
export const hasMultipleRuns = new Set(data.cells.map((cell) => cell.run)).size > 1;
/** `content` is a string if `baseId` is null, and otherwise a list of edits to that text. */
export const texts = data.texts.map(
  ([content, baseId, suspiciousOffsets, separatorOffsets, isRewritten]) => ({
    content,
    baseId,
    suspiciousOffsets,
    separatorOffsets,
    isRewritten,
  }),
);
export const attackRecords = data.records.map(deserializeRecord);
/** One record per defense and example, without an attack. */
export const cleanRecords = attackRecords
  .filter((record) => record.cell.isCleanSource)
  .map(createCleanRecord);

function deserializeRecord(values) {
  const record = Object.fromEntries(data.fieldNames.map((name, index) => [name, values[index]]));
  record.cell = data.cells[record.cellIndex];
  record.isCertified &&= record.cell.hasCertificates;
  for (const name of ["originalPrediction", "perturbedPrediction"]) {
    const [label, percentage, detectorStatus, inputId] = record[name];
    record[name] = { label, percentage, detectorStatus, inputId };
  }
  return record;
}

function createCleanRecord(record) {
  const { cell, index, label, cleanSeedCount, seedCount, originalId, originalPrediction } = record;
  const partialResult = cleanSeedCount ? "seed-dependent" : "incorrect";
  return {
    cell: { ...cell, attack: "", setting: CLEAN_SETTING },
    index,
    label,
    result: cleanSeedCount === seedCount ? "correct" : partialResult,
    robustSeedCount: cleanSeedCount,
    seedCount,
    originalId,
    originalPrediction,
    perturbedId: originalId,
    perturbedPrediction: originalPrediction,
  };
}

/** Returns the stored name of a class, or its index as text. */
export function getClassName(record, label = record.label) {
  return record.cell.classNames[label] ?? String(label);
}

export function getText(textId) {
  const { content, baseId } = texts[textId];
  return (textCache[textId] ??= baseId === null ? content : applyEdits(getText(baseId), content));
}

function applyEdits(baseText, edits) {
  let text = "";
  let offset = 0;
  for (const [start, end, replacement] of edits) {
    text += baseText.slice(offset, start) + replacement;
    offset = end;
  }
  return text + baseText.slice(offset);
}

/** Describes the character at one of a text's `suspiciousOffsets`. */
export function getCharacterInfo(text, offset) {
  const decoded = String.fromCodePoint(text.codePointAt(offset));
  // Python stores two adjacent lone surrogates as two characters, which JavaScript decodes as one.
  const character = decoded in data.characters ? decoded : text[offset];
  const [codePoint, name, isInvisible] = data.characters[character];
  return { character, codePoint, name, isInvisible };
}
