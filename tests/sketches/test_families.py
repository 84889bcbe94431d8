from collections import Counter

import numpy as np
import pytest

from sketches import (
    ComponentIndexer,
    CountMinSketch,
    DigitIndexer,
    DocumentIndexer,
    Indexer,
    MaskIndexer,
)
from tests.sketches.kinds import filled

LEXICON = ["data", "the", "of", "mining", "computer"]
on = CountMinSketch.with_indexer


def test_a_mask_closes_up_the_bits_under_it():
    assert on(MaskIndexer(8, [0b01100101])).columns(0b11100001) == [0b1101]


def test_random_masks_follow_their_seed():
    masks = MaskIndexer.random(100, 6, 5, seed=1).masks
    assert [mask.bit_count() for mask in set(masks)] == [6] * 5
    assert masks == MaskIndexer.random(100, 6, 5, seed=1).masks
    assert masks != MaskIndexer.random(100, 6, 5, seed=2).masks


def test_base_four_digits():
    sketch = filled(on(DigitIndexer(4, 3)), [int("011", 4)] * 4 + [int("232", 4)] * 7)
    rows = [sketch.row(row).tolist() for row in range(3)]
    assert rows == [[4, 0, 7, 0], [0, 4, 0, 7], [0, 4, 7, 0]]
    assert sketch.estimate(int("232", 4)) == 7
    assert sketch.estimate(int("212", 4)) == 4


def test_symbols_may_be_longer_than_a_word():
    symbol = 0xAB << 120 | 0xCD
    assert on(DigitIndexer.for_chunks(128, 16)).columns(symbol) == [0xAB, *[0] * 14, 0xCD]
    assert on(MaskIndexer(128, [0xF << 124 | 0xF])).columns(symbol) == [0xAD]


def test_accuracy_falls_as_symbols_are_cut_finer():
    symbols = np.random.default_rng(0).integers(0, 2**32, 5000)
    truth, errors = Counter(symbols.tolist()), []
    for chunks in 1, 2, 4, 8, 16, 32:
        sketch = filled(on(DigitIndexer.for_chunks(32, chunks)), symbols)
        assert sketch.width * sketch.depth == chunks * 2 ** (32 // chunks)
        assert sketch.nbytes < 2**21
        errors.append((sketch.estimate_many(truth) - list(truth.values())).mean())
    assert errors == sorted(set(errors))
    assert errors[0] == 0
    assert errors[-1] == pytest.approx(5000 / 2, rel=0.05)


def test_each_row_samples_one_component():
    sketch = filled(on(ComponentIndexer(4, [3, 0], levels=5)), [[1, 0, 0, 4], [1, 2, 2, 3]])
    assert sketch.columns([1, 0, 0, 4]) == [4, 1]
    assert sketch.estimate_many(np.array([[1, 3, 3, 4], [2, 0, 0, 4]])).tolist() == [1, 0]
    assert ComponentIndexer.random(9, 9).components == list(range(9))


def test_a_document_is_as_common_as_its_rarest_trait():
    random = np.random.default_rng(0)
    for _ in range(20):
        chances = random.random(5)
        corpus = [set(np.array(LEXICON)[random.random(5) < chances]) for _ in range(50)]
        having = {term: sum(term in document for document in corpus) for term in LEXICON}
        lacking = [50 - having[term] for term in ("the", "mining", "computer")]
        sketch = filled(on(DocumentIndexer.presence(LEXICON)), corpus)
        assert sketch.estimate({"data", "of"}) == min(having["data"], having["of"], *lacking)


def test_texts_with_one_encoding_are_one_symbol():
    texts = ["Data of", "lots of DATA, of data!", b"of data"]
    assert filled(on(DocumentIndexer.presence(LEXICON)), texts).estimate("of data") == 3
    assert filled(on(DocumentIndexer.term_frequency(LEXICON)), texts).estimate("of data") == 2


def test_weightings():
    text = "the data, the data, the mining"
    corpus = ["the data", "the mining", "the mining"]
    assert on(DocumentIndexer.presence(LEXICON)).columns(text) == [0, 1, 1, 0, 1]
    assert on(DocumentIndexer.term_frequency(LEXICON)).columns(text) == [0, 2, 1, 0, 3]
    assert on(DocumentIndexer.term_frequency(LEXICON, 3)).columns(text) == [0, 2, 1, 0, 2]
    assert on(DocumentIndexer.tf_idf(LEXICON, corpus)).columns(text + " of") == [0, 2, 0, 2, 0]


def test_rows_may_sample_the_lexicon():
    subsets = {tuple(DocumentIndexer.presence(LEXICON, depth=2, seed=n).terms) for n in range(99)}
    assert len(subsets) == 10
    assert all(len(set(terms) & set(LEXICON)) == 2 for terms in subsets)


class Length(Indexer):
    def encode(self, keys):
        return np.array([[len(key)] for key in keys])

    def shape(self):
        return {}


def test_a_family_of_ones_own_counts_and_merges_but_is_not_stored():
    sketch = filled(on(Length(10, 1)), ["ab", "cd", "e"])
    sketch.merge(sketch.copy())
    assert sketch.estimate("xy") == 4
    with pytest.raises(ValueError, match="Length gave a column outside 0 to 9"):
        sketch.add("far too long")
    with pytest.raises(ValueError, match="only built-in hash families"):
        sketch.to_bytes()
