"""One suite for both encoders. The torch one runs on the GPU where there is one."""

import functools
import shutil

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from retrieval import InputError
from retrieval.encoders import devices, weights
from retrieval.encoders.accelerated import TorchEncoder
from retrieval.encoders.backbones import find_backbone, runtime_folder
from retrieval.encoders.encoder import CpuEncoder, accelerator
from retrieval.encoders.export.quantise import Precision, quantise, round_weights
from retrieval.encoders.samples import probe_texts
from retrieval.encoders.sessions import open_session
from retrieval.files.pictures import Unreadable
from tests.shop import tiny_backbone

TEXTS = [*probe_texts()[:40], "", "IT'S 5 o'clock &amp; <b>late</b>", "🐕", "dog " * 200]


@pytest.fixture(scope="module")
def backbone(tiny):
    return find_backbone(tiny)


@pytest.fixture(scope="module", params=["runtime", "torch", "half"])
def encoder(request, backbone):
    if request.param == "runtime":
        return CpuEncoder(backbone)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CLICKSIGHT_DEVICE")
        encoder = TorchEncoder(backbone, accelerator() or "cpu", half=request.param == "half")
    assert len(encoder.halved) == 2 * (request.param == "half")
    return encoder


def test_features_are_open_clips_own(encoder, tiny, photos):
    import open_clip
    import torch
    from PIL import Image

    clip, _, transform = open_clip.create_model_and_transforms(tiny)
    files = sorted(photos.iterdir())
    with torch.no_grad():
        pictures = clip.eval().encode_image(
            torch.stack([transform(Image.open(file)) for file in files]), normalize=True
        )
        texts = clip.encode_text(open_clip.tokenize(TEXTS, 16), normalize=True)
    assert (np.stack(list(encoder.pictures(files))) * pictures.numpy()).sum(axis=1).min() > 0.99
    assert (encoder.texts(TEXTS) * texts.numpy()).sum(axis=1).min() > 0.99


def test_a_feature_does_not_depend_on_its_batch(encoder):
    alone = np.concatenate([encoder.texts([text]) for text in TEXTS])
    assert (alone * encoder.texts(TEXTS)).sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_an_unreadable_picture_keeps_its_place(encoder, photos):
    files = sorted(photos.iterdir())
    files[3].write_bytes(files[3].read_bytes()[:70])
    assert [isinstance(result, Unreadable) for result in encoder.pictures(files)] == [i == 3 for i in range(len(files))]


@given(st.text(st.characters(codec="utf-8"), max_size=30))
def test_tokens_are_open_clips_own(tiny, text):
    import open_clip

    (ours,) = _tokenizer(tiny)([text])
    assert [*ours, *[0] * (16 - len(ours))] == open_clip.tokenize([text], 16)[0].tolist()


@functools.cache
def _tokenizer(name):
    return CpuEncoder(find_backbone(name)).tokenizers["texts"]


@given(arrays(np.float32, (8, 3), elements=st.floats(-100, 100, width=32)))
def test_rounded_weights_cannot_saturate_16_bits(weight):
    rounded, scale = round_weights(weight)
    assert np.abs(rounded[::2].astype(int) + rounded[1::2]).max() * 255 < 2**15
    assert (np.abs(rounded * scale - weight) <= scale * 0.501).all()


def test_one_huge_channel_after_an_activation_does_not_round_the_others_away(tmp_path):
    random, sizes = np.random.default_rng(0), np.array([300, *[1] * 127])
    inputs = (random.standard_normal((2, 600, 128)).clip(0) * sizes).astype(np.float32)
    weight = (random.standard_normal((128, 64)) / sizes[:, None]).astype(np.float32)
    graph = "layer (float[N, 128] input) => (float[N, 64] y) { y = MatMul(input, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, file := tmp_path / "layer.onnx")
    onnx.save(quantise(file, inputs[:1], Precision(0, False)), file)
    (found,), exact = open_session(file).run(None, {"input": inputs[1]}), inputs[1] @ weight
    assert np.linalg.norm(found - exact) < 0.02 * np.linalg.norm(exact)


def test_a_tower_of_another_kind_is_exported_as_it_is(tmp_path):
    other = find_backbone(tiny_backbone(tmp_path, 1, pool_type="first", no_causal_mask=True))
    assert (CpuEncoder(other).texts(TEXTS) * TorchEncoder(other, "cpu").texts(TEXTS)).sum(axis=1).min() > 0.99

    shutil.rmtree(runtime_folder(other))
    tiny_backbone(tmp_path, 2, pool_type="first", no_causal_mask=True)
    with pytest.raises(InputError, match="not those that this index was built with"):
        CpuEncoder(other).texts(["dog"])


@pytest.mark.parametrize(
    ("name", "message"), [("ViT-X", "neither a model folder nor a backbone"), ("ViT-B-32", "ViT-B-32/TAG")]
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        weights.fetch(name)


def test_a_gpu_that_cannot_compute_leaves_the_work_to_the_processor(monkeypatch, backbone):
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # as it says of one that is too old
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(devices, "_usable_gpu", devices._usable_gpu.__wrapped__)
    monkeypatch.delenv("CLICKSIGHT_DEVICE")
    assert isinstance(devices.local_encoder(backbone), CpuEncoder)
    for named in ("cuda", "graphics card"):
        monkeypatch.setenv("CLICKSIGHT_DEVICE", named)
        with pytest.raises(InputError, match="cannot be used"):
            devices.local_encoder(backbone)


def test_a_batch_too_large_for_the_gpu_is_split(backbone):
    import torch

    def fits(_, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    encoder = TorchEncoder(backbone, "cpu")
    expected, room = encoder.texts(TEXTS), 5
    encoder._towers["texts"].register_forward_pre_hook(fits)
    assert encoder.texts(TEXTS) == pytest.approx(expected, abs=1e-4)
    room = 0
    with pytest.raises(InputError, match="too little free memory"):
        encoder.texts(TEXTS)
