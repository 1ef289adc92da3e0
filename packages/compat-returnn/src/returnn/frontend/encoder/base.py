"""The interfaces of encoders."""

from seqloom.models.encoder.base import IEncoder, ISeqDownsamplingEncoder, ISeqFramewiseEncoder

__all__ = ["IEncoder", "ISeqDownsamplingEncoder", "ISeqFramewiseEncoder"]
