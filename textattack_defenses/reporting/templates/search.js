// The search query: whole words in any order, "phrases", prefixes*, code points and indices.

import { getText } from "./data.js";

// These scripts put no spaces between words, so a match in them can start and end anywhere.
const UNSPACED_SCRIPTS = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"];
const UNSPACED_CHARACTERS = UNSPACED_SCRIPTS.map((script) => `\\p{scx=${script}}`).join("");
const WORD_CHARACTER = `(?![${UNSPACED_CHARACTERS}])[\\p{L}\\p{N}\\p{M}]`;
const WORD_START = new RegExp(`^${WORD_CHARACTER}`, "u");
const WORD_END = new RegExp(`${WORD_CHARACTER}$`, "u");

function isInsideWord(text, offset) {
  // A character has up to two code units.
  const before = text.slice(Math.max(0, offset - 2), offset);
  return WORD_END.test(before) && WORD_START.test(text.slice(offset, offset + 2));
}

class SearchTerm {
  constructor(source, isPhrase) {
    const [, indexPrefix, digits] = (!isPhrase && source.match(/^(#?)(\d+)$/)) || [];
    const [, hexDigits] = source.match(/^U\+((?:10|[0-9a-f])?[0-9a-f]{4})$/i) ?? [];
    this.exampleIndex = Number(digits);
    this.isIndexOnly = Boolean(indexPrefix);
    this.isCodePoint = Boolean(hexDigits);
    this.isPrefix = !isPhrase && /.\*$/.test(source);
    const literal = this.isPrefix ? source.slice(0, -1) : source;
    const escaped = literal.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    // `isInsideWord` decides in any script, but this lookbehind discards most candidates faster.
    const wordPattern = /^[a-z]/i.test(literal) ? `(?<![a-z])${escaped}` : escaped;
    this.pattern = new RegExp(hexDigits ? `\\u{${hexDigits}}` : wordPattern, hexDigits ? "gu" : "giu");
    // Many records share a text.
    this.matchCache = new Map();
  }

  /** Yields the start and end offsets of each match. */
  *findMatches(text) {
    if (this.isIndexOnly) return;
    this.pattern.lastIndex = 0;
    for (let match; (match = this.pattern.exec(text)); ) {
      const [start, end] = [match.index, this.pattern.lastIndex];
      const splitsWord = isInsideWord(text, start) || (!this.isPrefix && isInsideWord(text, end));
      if (this.isCodePoint || !splitsWord) yield [start, end];
      else this.pattern.lastIndex = start + String.fromCodePoint(text.codePointAt(start)).length;
    }
  }

  matchesText(textId) {
    if (!this.matchCache.has(textId)) {
      this.matchCache.set(textId, !this.findMatches(getText(textId)).next().done);
    }
    return this.matchCache.get(textId);
  }
}

export class SearchQuery {
  constructor(source) {
    // Phone keyboards type curly quotes.
    this.terms = [...source.matchAll(/["“”]([^"“”]*)["“”]?|\S+/g)]
      .map(([word, phrase]) => [(phrase ?? word).trim(), phrase !== undefined])
      .filter(([term]) => term)
      .map(([term, isPhrase]) => new SearchTerm(term, isPhrase));
  }

  /** Checks that each term is the record's index, or occurs in one of its texts. */
  matchesRecord({ index, originalId, perturbedId, originalPrediction, perturbedPrediction }) {
    const ids = [originalId, perturbedId, originalPrediction.inputId, perturbedPrediction.inputId];
    return this.terms.every(
      (term) => term.exampleIndex === index || ids.some((textId) => term.matchesText(textId)),
    );
  }

  /** Returns the offset of every code unit of `text` that is part of a match. */
  findMatchedOffsets(text) {
    const offsets = new Set();
    for (const term of this.terms) {
      for (const [start, end] of term.findMatches(text)) {
        for (let offset = start; offset < end; offset++) offsets.add(offset);
      }
    }
    return offsets;
  }
}
