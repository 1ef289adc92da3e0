"""Finding label sequences with trained models. The models run on their backend, and the bookkeeping on the host."""

from seqloom.search.beam import beam_search
from seqloom.search.ctc import ctc_search
from seqloom.search.ctc_scorer import CtcScorer
from seqloom.search.decoder_scorer import DecoderScorer
from seqloom.search.results import Hypotheses
from seqloom.search.sampling import sample
from seqloom.search.scorer import Scorer
from seqloom.search.transducer import transducer_search

__all__ = [
    "CtcScorer",
    "DecoderScorer",
    "Hypotheses",
    "Scorer",
    "beam_search",
    "ctc_search",
    "sample",
    "transducer_search",
]
