"""Backbones other than the built-in ones: their tokens, their export, and refusals that come before the download."""

import json
import shutil
import string
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import open_clip
import pytest
import torch
import transformers

from retrieval import InputError
from retrieval.encoders import hub as hub_client
from retrieval.encoders.accelerated import TorchEncoder
from retrieval.encoders.backbones import find_backbone, is_name_of, runtime_folder
from retrieval.encoders.encoder import CpuEncoder, bulk_encoder
from retrieval.encoders.export import towers as exporting
from retrieval.encoders.export.cached_padding import fit_padding
from retrieval.encoders.openvino_tower import OPENVINO_FILE
from retrieval.encoders.samples import probe_texts
from retrieval.encoders.tokens import CLEANINGS
from retrieval.encoders.weights import CHECKPOINT, CONFIG, fetch
from tests.shop import tiny_backbone

TEXTS = [*probe_texts()[:30], "", "MEN'S t_shirt", "dog " * 200]
needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is used on x86 Linux only")


def with_word_pieces(folder, **text):
    """A tiny backbone with a BERT tokenizer, as CLIPA's have, whose pad token is neither first nor spelled as usual."""
    folder.mkdir(parents=True, exist_ok=True)
    words = sorted({word for probe in probe_texts() for word in probe.split()} | set(string.printable.strip()))
    pieces = dict.fromkeys(["[UNK]", "[CLS]", "[SEP]", "[FILL]", "[MASK]", *words, *(f"##{c}" for c in "abcdest")])
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False, pad_token="[FILL]").save_pretrained(folder)
    return tiny_backbone(folder, 3, vocab_size=len(vocabulary), hf_tokenizer_name="some/tokenizer", **text)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub with the one repository in `remote`; what has been downloaded is in `cached`."""
    remote, cached = tmp_path / "remote", tmp_path / "cached/revision"
    remote.mkdir()
    cached.mkdir(parents=True)

    def snapshot(repository, revision, allow_patterns, local_files_only):
        for name in allow_patterns:
            if not local_files_only and (remote / name).exists():
                shutil.copy(remote / name, cached)
        return cached

    monkeypatch.setattr(hub_client, "snapshot_download", snapshot)
    monkeypatch.setattr(
        hub_client, "get_hf_file_metadata", lambda url: SimpleNamespace(etag=hub_client.digest(remote / CHECKPOINT))
    )
    return SimpleNamespace(name="hf-hub:some/model", remote=remote, cached=cached)


def configure(folder, tower, settings):
    config = json.loads((folder / CONFIG).read_text())
    config["model_cfg"][tower] |= settings
    (folder / CONFIG).write_text(json.dumps(config))


@pytest.fixture(scope="module")
def first_export(tmp_path_factory):
    """A backbone that thinks in its padding, prepared as if OpenVINO were faster; and each graph that was run."""
    folder, sizes, session = tmp_path_factory.mktemp("pieces"), [], onnxruntime.InferenceSession
    name = with_word_pieces(folder, pool_type="last", no_causal_mask=True, tokenizer_kwargs={"strip_sep_token": True})

    def watched(model, *arguments, **options):
        sizes.append(inline_weights(model))
        return session(model, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLICKSIGHT_CACHE", cache := str(tmp_path_factory.mktemp("own-cache")))
        patch.setattr(exporting, "_QUICK_ENOUGH", 0)
        patch.setattr(exporting, "_WORTH_IT", np.inf)
        patch.setattr(onnxruntime, "InferenceSession", watched)
        return find_backbone(name), sizes, cache


@pytest.fixture
def exported(first_export, monkeypatch):
    monkeypatch.setenv("CLICKSIGHT_CACHE", first_export[2])
    return first_export[:2]


def inline_weights(model):
    """The bytes of the largest weight that lies inside the graph's own message."""
    assert isinstance(model, Path)
    return max(len(tensor.raw_data) for tensor in onnx.load(model, load_external_data=False).graph.initializer)


def test_no_graph_holds_its_weights_so_a_tower_may_pass_two_gigabytes(exported):
    """`tests.benchmarks.devices` exports one that does."""
    _, sizes = exported
    assert len(sizes) >= 4 and max(sizes) <= 1024


def test_tokens_and_features_follow_the_tokenizers_settings(exported):
    backbone, _ = exported
    ours, stock = CpuEncoder(backbone), open_clip.get_tokenizer(backbone.name)(TEXTS)
    assert ours.tokenizers["texts"](TEXTS).tolist() == stock.tolist() and 2 not in stock
    with torch.no_grad():
        expected = open_clip.create_model(backbone.name).eval().encode_text(stock, normalize=True).numpy()
    assert (ours.texts(TEXTS) * expected).sum(axis=1).min() > 0.98


@needs_openvino
def test_openvino_gives_torchs_features(exported, photos):
    backbone, files = exported[0], sorted(photos.iterdir())
    encoder = bulk_encoder(backbone)
    ours, expected = (np.stack(list(own.pictures(files))) for own in (encoder, TorchEncoder(backbone, "cpu")))
    assert encoder._openvino and (runtime_folder(backbone) / OPENVINO_FILE).exists()
    assert (ours * expected).sum(axis=1).min() > 0.99 and (ours @ expected.T).argmax(axis=1).tolist() == [*range(12)]


@needs_openvino
def test_threads_may_start_on_openvino_at_the_same_moment(exported):
    script = """
import sys, threading, numpy
from retrieval.encoders.openvino_tower import OpenVinoTower
tower, together = OpenVinoTower(sys.argv[1], 8), threading.Barrier(8)
pixels = numpy.zeros((1, int(sys.argv[2]), int(sys.argv[2]), 3), numpy.uint8)
sys.setswitchinterval(1e-6)
for _ in range(8):
    threading.Thread(target=lambda: (together.wait(), tower(pixels))).start()
"""
    arguments = [runtime_folder(exported[0]) / OPENVINO_FILE, str(exported[0].framing.width)]
    for _ in range(3):
        assert not subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, timeout=30).stderr


@needs_openvino
def test_openvino_is_imported_without_its_telemetry():
    script = """
import sys
sys.addaudithook(lambda event, arguments: event.startswith("socket.") and sys.exit(event))
sys.modules["openvino_telemetry"] = type("Watched", (), {"__getattr__": lambda *_: sys.exit("telemetry")})()
from retrieval.encoders.openvino_tower import import_openvino
import_openvino().Core()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_cached_padding_keeps_what_matters_and_predicts_the_rest():
    torch.manual_seed(0)
    causes, mixing = torch.randn(2, 2, 30, 2, 8), torch.tensor([[1.0, 0], [2, 0], [0, 0], [0, 0], [0, 0], [0, 1]])
    states = mixing @ causes + torch.randn(6, 8)  # 0 and 1 vary together, 2 is constant, and 3 and 4 vary freely
    states[:, :, :, 3:5] += torch.randn(2, 2, 30, 2, 8)
    gradients = torch.ones_like(states).index_fill(3, torch.tensor(4), 0.01)  # but 4 hardly matters
    padding = fit_padding(states, gradients, 3)
    assert padding.live[:2].sum() == 1 and padding.live[2:].tolist() == [False, True, False, True]
    predicted = padding.slopes[:, :, None] @ (states * padding.live[:, None]) + padding.offsets[:, :, None]
    assert predicted[:, :, :, :4].numpy() == pytest.approx(states[:, :, :, :4].numpy(), abs=0.05)


@pytest.mark.parametrize("clean", CLEANINGS)
def test_each_cleaning_passes_the_check_against_open_clip(hub, clean):
    with_word_pieces(hub.remote, tokenizer_kwargs={"clean": clean})
    assert (fetch(hub.name).folder / CHECKPOINT).exists()


@pytest.mark.parametrize(
    ("tower", "settings", "reason"),
    [
        ("text_cfg", {"tokenizer_kwargs": {"language": "eng_Latn"}}, "language=eng_Latn"),
        ("text_cfg", {"tokenizer_kwargs": {"reduction_mask": "syntax"}}, "reduction_mask"),
        ("text_cfg", {"tokenizer_kwargs": {"trust_remote_code": True}}, "trust_remote_code"),
        ("text_cfg", {"tokenizer_mode": "clips"}, "tokenizer_mode"),
        ("text_cfg", {"tokenizer_type": "tiktoken"}, "tiktoken"),
        ("vision_cfg", {"timm_model_name": "naflexvit_base_patch16_siglip"}, "NaFlex"),
    ],
)
def test_what_is_not_supported_is_refused_before_its_weights_come(hub, tower, settings, reason):
    with_word_pieces(hub.remote)
    configure(hub.remote, tower, settings)
    with pytest.raises(InputError, match=f"not supported.*{reason}"):
        find_backbone(hub.name)
    assert not (hub.cached / CHECKPOINT).exists()


def test_a_tokenizer_that_open_clip_reads_otherwise_is_refused_before_the_weights_come(hub):
    with_word_pieces(hub.remote)
    file = hub.remote / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"truncation_side": "left"}))
    with pytest.raises(InputError, match="otherwise than open_clip"):
        find_backbone(hub.name)
    assert not (hub.cached / CHECKPOINT).exists()


def test_a_name_is_told_from_another_backbones_without_its_weights(hub, exported):
    backbone, _ = exported
    shutil.copytree(backbone.name.removeprefix("local-dir:"), hub.remote, dirs_exist_ok=True)
    assert is_name_of(hub.name, backbone)
    tiny_backbone(hub.remote, 1)
    assert not is_name_of(hub.name, backbone)
    assert not (hub.cached / CHECKPOINT).exists()


def test_a_configuration_that_is_not_open_clips_is_named(hub):
    (hub.remote / CONFIG).write_text("{}")
    with pytest.raises(InputError, match=CONFIG):
        find_backbone(hub.name)


def test_index_refuses_another_backbone_before_its_weights_come(hub, index):
    tiny_backbone(hub.remote, 1)
    with pytest.raises(InputError, match="--reencode"):
        index.update(model=hub.name)
    assert not (hub.cached / CHECKPOINT).exists()


def test_index_prepares_the_backbone_for_a_server_though_no_picture_is_new(index, monkeypatch, tmp_path):
    prepared = runtime_folder(index.searcher().model.backbone)
    monkeypatch.setenv("CLICKSIGHT_CACHE", str(tmp_path / "after an upgrade"))
    monkeypatch.setattr(exporting, "export", lambda _, draft: shutil.copytree(prepared, draft, dirs_exist_ok=True))
    assert index.update().encoded == 0
    assert list(tmp_path.glob("after an upgrade/*/*/texts.onnx"))
