"""Ranking tools for a query, by BM25F.

A term's counts in a tool's fields are weighted, normalised for length and added up before they saturate, so that a
word counts once however many fields repeat it. That is done when the index is built: a query only adds up postings.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25

from .search_fields import FIELDS, texts_of
from .search_terms import MAX_QUERY_CHARS, joined_terms, read_query, split, squash, terms_of
from .tool import Tool

K1 = 2.0

Scores = NDArray[np.float32]


class Index(BM25):  # type: ignore[misc]
    """The postings of some tools. It never changes, and may be shared by sessions and threads."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = list(tools)
        self._named: dict[str, list[int]] = defaultdict(list)
        for number, tool in enumerate(self.tools):
            for prefix in {"", tool.server, tool.server + (tool.account or "")}:
                self._named[squash(prefix + tool.name)].append(number)
            if squash(tool.python_name) != squash(tool.name):
                self._named[squash(tool.python_name)].append(number)
                self._named[squash(tool.path).removeprefix("tools")].append(number)
        super().__init__(self.tools)

    def _initialize(self, corpus: list[Tool]) -> NDArray[np.int64]:
        """Build the postings, and give each term's document frequency."""
        size = len(corpus)
        # One tool in many accounts is one tool, or its words would seem common.
        distinct = np.zeros(size, bool)
        distinct[list({(tool.server, tool.name): number for number, tool in enumerate(corpus)}.values())] = True
        self.corpus_size = int(distinct.sum())
        self._terms, fields = _read_fields(corpus)

        # A posting is the number `term * size + tool`, so that sorting groups them by term.
        postings, weights, telling = [], [], []
        for field, (terms, lengths) in zip(FIELDS, fields, strict=True):
            found, counts = np.unique(terms * np.int64(size) + np.repeat(np.arange(size), lengths), return_counts=True)
            average = lengths.sum() / max(np.count_nonzero(lengths), 1) or 1
            norms = 1 - field.b + field.b * lengths / average
            postings.append(found)
            weights.append((field.weight * counts / norms[found % size]).astype(np.float32))
            telling.append(field.tells_rarity)
        merged = np.unique(np.concatenate(postings))
        frequency, counted = np.zeros(len(merged), np.float32), np.zeros(len(merged), bool)
        for found, weight, tells in zip(postings, weights, telling, strict=True):
            places = np.searchsorted(merged, found)
            frequency[places] += weight
            counted[places] |= tells
        self._postings = (merged % size).astype(np.int32)
        self._weights = frequency * (K1 + 1) / (frequency + K1)
        self._starts = np.searchsorted(merged, np.arange(len(self._terms) + 1) * size)
        return np.bincount(merged[counted & distinct[self._postings]] // size, minlength=len(self._terms))

    def _calc_idf(self, nd: NDArray[np.int64]) -> None:
        """Only keeps the frequencies: a term's rarity depends on which indexes are searched together."""
        self._frequencies = nd

    def frequency(self, term: str) -> int | None:
        """How many tools are about a term. None if no tool has it at all."""
        number = self._terms.get(term)
        return None if number is None else int(self._frequencies[number])

    def get_scores(self, query: Sequence[dict[str, float]]) -> Scores:
        """A score for each tool. Each word of `query` maps its terms to their worth, rarity included."""
        scores = np.zeros(len(self.tools), np.float32)
        for word in query:
            best = np.zeros_like(scores)
            for term, worth in word.items():
                if (number := self._terms.get(term)) is not None:
                    span = slice(self._starts[number], self._starts[number + 1])
                    np.maximum.at(best, self._postings[span], self._weights[span] * np.float32(worth))
            scores += best
        return scores

    def named(self, query: str) -> Iterator[tuple[int, int]]:
        """The tools whose name or path the query is, each with 2 for the very spelling and 1 for another case style."""
        key = squash(query)
        for number in {*self._named.get(key, ()), *self._named.get(key.removeprefix("tools"), ())} if key else ():
            tool = self.tools[number]
            spellings = tool.name, tool.python_name, tool.path, tool.path.removeprefix("tools.")
            yield number, 2 if query in spellings else 1


def rank(indexes: Sequence[Index], query: str) -> Iterator[Tool]:
    """The tools that match, best first. A blank query, or `*`, gives them all."""
    query = query[:MAX_QUERY_CHARS].strip()
    if query in ("", "*") or not indexes:
        yield from chain.from_iterable(index.tools for index in indexes)
        return
    words = [weighed for word in read_query(query) if (weighed := _weigh(word, indexes))]
    parts = [index.get_scores(words) for index in indexes]
    lead = 1 + max(part.max(initial=0) for part in parts)
    for index, part in zip(indexes, parts, strict=True):
        for number, closeness in index.named(query):
            part[number] += closeness * lead
    for number in _best_first(np.concatenate(parts)):
        for index in indexes:
            if number < len(index.tools):
                yield index.tools[number]
                break
            number -= len(index.tools)


def _weigh(word: dict[str, float], indexes: Sequence[Index]) -> dict[str, float]:
    """Multiply each term's weight by its rarity, and leave out those that no tool has."""
    size = sum(index.corpus_size for index in indexes)
    weighed = {}
    ceiling = math.inf
    for position, (term, weight) in enumerate(word.items()):
        counts = [count for index in indexes if (count := index.frequency(term)) is not None]
        if counts:
            # Above 0 even for a term that every tool has, as in a catalog of one.
            rarity = min(math.log(1 + (size - sum(counts) + 0.5) / (sum(counts) + 0.5)), ceiling)
            weighed[term] = weight * rarity
            if position == 0:  # a rare synonym must not outweigh the word itself
                ceiling = rarity
    return weighed


def _best_first(scores: Scores) -> Iterator[int]:
    """The places of the scores above 0, ties in order. Sorts only as many as are asked for."""
    left, batch = np.flatnonzero(scores), 32
    while len(left):
        values = scores[left]
        taken = values >= np.partition(values, -min(batch, len(left)))[-min(batch, len(left))]
        yield from left[taken][np.argsort(-values[taken], kind="stable")].tolist()
        left, batch = left[~taken], batch * 8


class _Numbers(dict[str, int]):
    def __missing__(self, term: str) -> int:
        number = self[term] = len(self)
        return number


class _TermsOfWords(dict[str, list[int]]):
    """Each distinct word is split and stemmed once."""

    def __init__(self, numbers: _Numbers) -> None:
        self._numbers = numbers

    def __missing__(self, word: str) -> list[int]:
        terms = self[word] = [self._numbers[term] for term in terms_of(word)]
        return terms


def _read_fields(tools: list[Tool]) -> tuple[dict[str, int], list[tuple[NDArray[np.intc], NDArray[np.intc]]]]:
    """A number for each term, and for each field the terms of all tools end to end, with how many are each tool's."""
    numbers = _Numbers()
    terms_of_word = _TermsOfWords(numbers).__getitem__
    fields = [(array("i"), array("i")) for _ in FIELDS]
    for tool in tools:
        for field, (terms, lengths), text in zip(FIELDS, fields, texts_of(tool), strict=True):
            found = list(chain.from_iterable(map(terms_of_word, split(text))))
            if field.is_name:
                found = list({*found, *(numbers[term] for term in joined_terms(text))})
            terms.fromlist(found)
            lengths.append(len(found))
    return dict(numbers), [(np.asarray(terms), np.asarray(lengths)) for terms, lengths in fields]
