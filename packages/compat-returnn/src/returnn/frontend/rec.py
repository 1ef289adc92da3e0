"""Recurrent layers."""

from seqloom import LSTM, LstmState, ZoneoutLSTM

__all__ = ["LSTM", "LstmState", "ZoneoutLSTM"]
