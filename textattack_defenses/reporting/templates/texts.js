// Rendering of texts, with their edits, search matches and suspicious characters.

import { getCharacterInfo, getText, hasEvasionAttacks, texts } from "./data.js";
import { createButton, createElement, focusElement, formatCount } from "./dom.js";

// The number of characters that stay visible on each side of a collapsed range.
const CONTEXT_LENGTH = 140;
// In a run with evasion attacks, a text with more suspicious characters gets compact markers.
const MAX_LABEL_COUNT = 6;

/** Renders ranges of one text. Offsets count UTF-16 code units. */
class TextRenderer {
  constructor(textId, query) {
    this.text = getText(textId);
    this.suspiciousOffsets = new Set(texts[textId].suspiciousOffsets);
    this.separatorOffsets = new Set(texts[textId].separatorOffsets);
    this.matchedOffsets = query.findMatchedOffsets(this.text);
    this.isCompact = hasEvasionAttacks && this.suspiciousOffsets.size > MAX_LABEL_COUNT;
  }

  renderRange(start, end) {
    const fragment = document.createDocumentFragment();
    for (let offset = start; offset < end; ) {
      const isMatch = this.matchedOffsets.has(offset);
      const parent = isMatch ? fragment.appendChild(createElement("mark")) : fragment;
      const segmentStart = offset;
      while (offset < end && this.matchedOffsets.has(offset) === isMatch) offset++;
      this.appendCharacters(parent, segmentStart, offset);
    }
    return fragment;
  }

  appendCharacters(parent, start, end) {
    let plainStart = start;
    for (let offset = start; offset < end; offset++) {
      const isSeparator = this.separatorOffsets.has(offset);
      if (offset < plainStart || !(isSeparator || this.suspiciousOffsets.has(offset))) continue;
      parent.append(this.text.slice(plainStart, offset));
      if (isSeparator) {
        parent.append(createElement("span", "pair-separator", "\n"));
        plainStart = offset + 1;
      } else {
        const info = getCharacterInfo(this.text, offset);
        parent.append(...this.renderSuspiciousCharacter(info));
        plainStart = offset + info.character.length;
      }
    }
    parent.append(this.text.slice(plainStart, end));
  }

  renderSuspiciousCharacter({ character, codePoint, name, isInvisible }) {
    const glyph = isInvisible ? "" : createElement("span", "homoglyph", character);
    if (this.isCompact) {
      const marker = glyph || createElement("span", "invisible-marker");
      return [Object.assign(marker, { title: `${codePoint} ${name}` })];
    }
    return [glyph, Object.assign(createElement("span", "code-point", codePoint), { title: name })];
  }

  /** Renders an insertion or deletion, and collapses the middle of padding. */
  renderEdit(tag, className, start, end) {
    if (!hasEvasionAttacks || end - start < 3 * CONTEXT_LENGTH) {
      return createElement(tag, className, this.renderRange(start, end));
    }
    return createElement(tag, `${className} long-edit`, this.renderCollapsedRange(start, end, true));
  }

  /** Lists the distinct suspicious characters, which compact markers name only in a tooltip. */
  renderCodePointList() {
    if (!this.isCompact) return "";
    const getCodePoint = (offset) => getCharacterInfo(this.text, offset).codePoint;
    const codePoints = [...new Set([...this.suspiciousOffsets].map(getCodePoint))];
    const suffix = codePoints.length > MAX_LABEL_COUNT ? ", …" : "";
    const count = formatCount(this.suspiciousOffsets.size, "invisible or look-alike character");
    const list = codePoints.slice(0, MAX_LABEL_COUNT).join(", ") + suffix;
    return createElement("div", "note", `${count}: ${list}`);
  }

  /** Renders a range, and collapses what is far from its ends and from every marked offset. */
  renderCollapsedRange(start, end, canHideSuspicious = false) {
    if (end - start < 2 * CONTEXT_LENGTH) return this.renderRange(start, end);
    const suspiciousOffsets = canHideSuspicious ? [] : this.suspiciousOffsets;
    const anchors = [...this.matchedOffsets, ...this.separatorOffsets, ...suspiciousOffsets]
      .filter((offset) => offset >= start && offset < end)
      .sort((left, right) => left - right);
    const fragment = document.createDocumentFragment();
    let visibleStart = start;
    let previousAnchor = start;
    for (const anchor of [...anchors, end]) {
      if (anchor - previousAnchor >= 3 * CONTEXT_LENGTH) {
        const hiddenStart = this.findWordStart(previousAnchor + CONTEXT_LENGTH);
        fragment.append(this.renderRange(visibleStart, hiddenStart));
        visibleStart = this.findWordStart(anchor - CONTEXT_LENGTH);
        fragment.append(this.createExpandButton(hiddenStart, visibleStart));
      }
      previousAnchor = anchor;
    }
    fragment.append(this.renderRange(visibleStart, end));
    return fragment;
  }

  createExpandButton(start, end) {
    const characterCount = Array.from(this.text.slice(start, end)).length;
    const button = createButton("expand-button", formatCount(characterCount, "more character"));
    button.title = "Show them";
    button.addEventListener("click", () => {
      const content = createElement("span", "", this.renderRange(start, end));
      button.replaceWith(content);
      focusElement(content);
    });
    return button;
  }

  /** Returns the offset after a space within 20 code units, or else a character boundary. */
  findWordStart(offset) {
    const wordStart = offset + 1 + this.text.slice(offset, offset + 20).indexOf(" ");
    return wordStart + (this.text.codePointAt(wordStart - 1) > 0xffff ? 1 : 0);
  }
}

/** Renders the edits from text `baseId` to text `textId`: deletions, insertions or both. */
export function renderDiff(baseId, textId, { className, query, showDeletions, showInsertions }) {
  const edits = textId === baseId ? [] : texts[textId].content;
  const oldText = new TextRenderer(baseId, query);
  const newText = new TextRenderer(textId, query);
  const diff = Object.assign(createElement("div", "text-content"), { dir: "auto" });
  let offset = 0;
  let shift = 0;
  const renderUnchanged = (end) =>
    showInsertions
      ? newText.renderCollapsedRange(offset + shift, end + shift)
      : oldText.renderCollapsedRange(offset, end);
  for (const [start, end, { length }] of edits) {
    diff.append(renderUnchanged(start));
    if (showDeletions && end > start) {
      diff.append(oldText.renderEdit("del", className, start, end));
    }
    if (showInsertions && length) {
      diff.append(newText.renderEdit("ins", className, start + shift, start + shift + length));
    }
    shift += length - (end - start);
    offset = end;
  }
  diff.append(renderUnchanged(oldText.text.length));
  diff.append((showInsertions ? newText : oldText).renderCodePointList());
  return diff;
}
