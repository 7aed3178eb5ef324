"""The encoder seam, as the rest of the program sees it: pictures or texts in, unit vectors out."""

from retrieval.encoders.cluster import ClusterEncoder
from retrieval.encoders.contract import Encoder, encode_texts
from retrieval.encoders.cpu import CpuEncoder
from retrieval.encoders.description import PICTURES, TEXTS, Backbone
from retrieval.encoders.devices import accelerator, local_encoder
from retrieval.encoders.vectors import unit

__all__ = ["PICTURES", "TEXTS", "CpuEncoder", "Encoder", "accelerator", "bulk_encoder", "encode_texts", "unit"]


def bulk_encoder(backbone: Backbone, ray: str | None = None) -> Encoder:
    """The encoder for `index` and `train`: a Ray cluster if one is named, or else the best that this machine has."""
    return ClusterEncoder(backbone, ray) if ray else local_encoder(backbone)
