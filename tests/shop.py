"""A tiny backbone, and a drawn shop with a simulated search log."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image, ImageDraw

from training import Settings

COLOURS = ["red", "green", "blue", "yellow", "purple", "orange", "black", "pink", "teal", "brown"]
SHAPES = {"circle": "ball", "square": "box", "stripe": "band"}  # what titles call each, and what users do
BRANDS = ["acme", "borealis", "cinder", "dynamo"]
ODD, MARKUP = "a b/<i>ü&#?%41.jpg", '<img src=x onerror="document.title=1">zebra'
_GERMAN = "rot grün blau gelb lila orange schwarz rosa türkis braun kreis quadrat streifen"
GERMAN = dict(zip([*COLOURS, *SHAPES], _GERMAN.split(), strict=True))
QUICK = Settings(minutes=0, recipe={"steps": 80, "batch": 128, "hidden": 64, "rate": 1e-2})


@dataclass
class Shop:
    pictures: Path
    catalog: Path
    log: Path
    judgments: Path


def tiny_backbone(folder, seed, **text):
    import open_clip
    import torch
    from safetensors.torch import save_file

    config = {
        "embed_dim": 64,
        "vision_cfg": {"image_size": 32, "patch_size": 8, "layers": 3, "width": 64, "head_width": 32},
        "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 64, "heads": 2, "layers": 3} | text,
    }
    torch.manual_seed(seed)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": {}}))
    return f"local-dir:{folder}"


def tiny_sentences(folder):
    """A real sentence transformer with random weights, that knows the shop's words."""
    import tokenizers
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        *GERMAN,
        *GERMAN.values(),
        *SHAPES.values(),
        *BRANDS,
        "warm",
        "cold",
        "ding",
    ]
    pieces = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: n for n, w in enumerate(dict.fromkeys(words))}, "[UNK]")
    )
    pieces.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    pieces.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(words), hidden_size=64, num_hidden_layers=3, num_attention_heads=2, intermediate_size=128
    )
    transformers.BertModel(config).save_pretrained(folder / "bert")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, pad_token="[PAD]", model_max_length=32)
    tokenizer.save_pretrained(folder / "bert")
    SentenceTransformer(str(folder / "bert"), device="cpu").save(str(folder))
    return str(folder)


def keyword_items(file):
    """Users tag a circle as a ball, and a colour as warm or cold; neither word is in a title."""
    items = []
    for n, (colour, shape, brand, number) in enumerate(itertools.product(COLOURS, SHAPES, BRANDS, range(3))):
        feeling = "warm" if colour in ("red", "yellow", "orange", "pink", "brown") else "cold"
        english = {"title": f"{brand} {colour} {shape} {number}", "keywords": [colour, SHAPES[shape], feeling]}
        german = {"title": f"{brand} {GERMAN[colour]} {GERMAN[shape]}", "keywords": [GERMAN[colour].title(), "Ding"]}
        items += [{"id": n, "language": "en"} | english, {"id": n, "language": "de"} | german]
    file.write_text("\n".join(map(json.dumps, items)))
    return file


def draw(colour, shape, random):
    picture = Image.new("RGB", (48, 48), "white")
    a, b, c, d = random.integers(0, 4, 4)
    box = [0, 17 + b, 48, 30 + d] if shape == "stripe" else [3 + a, 3 + b, 42 + c, 42 + d]
    pen = ImageDraw.Draw(picture)
    (pen.ellipse if shape == "circle" else pen.rectangle)(box, fill=colour)
    pen.point(random.integers(0, 48, 2).tolist(), fill=tuple(random.integers(0, 256, 3).tolist()))
    return picture


def make_shop(folder):
    random = np.random.default_rng(0)
    shop = Shop(folder / "pictures", folder / "catalog.csv", folder / "log.csv", folder / "judgments.tsv")
    shop.pictures.mkdir()
    rows = []
    for n, (colour, shape, brand, _) in enumerate(itertools.product(COLOURS, SHAPES, BRANDS, range(3))):
        draw(colour, shape, random).save(shop.pictures / f"{n:03}.png")
        rows.append((f"{n:03}.png", f"{brand.title()} {colour} {shape} KX-{n}", f"sku{n}", colour, shape, brand))
    catalog = pl.DataFrame(rows, ["image", "title", "id", "Colour", "shape", "brand"], orient="row")
    catalog.write_csv(shop.catalog)

    def answers(colour, shape, brand=""):
        return [row[0] for row in rows if row[3:5] == (colour, shape) and brand in ("", row[5])]

    log, everything = [], catalog["image"].to_numpy()
    wishes = list(itertools.product(COLOURS, SHAPES, ["", *BRANDS], ["", "big", "small", "plain"]))
    for search in range(5000):
        colour, shape, brand, word = wishes[random.integers(len(wishes))]
        right = answers(colour, shape, brand)
        shown = random.permutation(list(dict.fromkeys([*random.permutation(right)[:3], *random.choice(everything, 5)])))
        query, time = f"{word} {brand} {colour} {SHAPES[shape]}", f"2026-03-{1 + search // 200:02}T12:00:00Z"
        for position, image in enumerate(shown, 1):
            clicked = random.random() < (0.85 if image in right else 0.03) / position**0.5
            log.append((time, f"u{random.integers(900)}", search, query, str(image), position, int(clicked)))
    columns = ["time", "user", "search", "query", "image", "position", "clicked"]
    pl.DataFrame(log, columns, orient="row").with_columns(pl.first("user").over("search")).write_csv(shop.log)
    judged = [(f"{c} {SHAPES[s]}", image, 2) for c in COLOURS for s in SHAPES for image in answers(c, s)]
    pl.DataFrame(judged, ["query", "image", "relevance"], orient="row").write_csv(shop.judgments, separator="\t")
    return shop


def ids(hits):
    return [hit.id for hit in hits]


def items(hits):
    return [hit.item for hit in hits]


TITLES = [
    "Wrangler Men Blue Jeans", "Wrangler Men Black Jeans", "Peter England Striped Shirt", "Peter England White Shirt",
    "Nike Black T-shirt", "Puma White T-shirt", "Puma Navy Blue T-shirt", "Nike Air Max 90 Sports Shoes",
    "Puma Black Sports Shoes", "Wildcraft Backpack", "Chanel No. 5 Perfume", "Non-Stick Frying Pan", "Selfie Stick",
    "No-Show Socks", "Soft Wool Coat", "Maroon Leather Sandals", "ONLY Women Top", "New Balance Trainers",
    "Hermès Évelyne watch SHN-3017D-1ADR", "Zentrix™ Track Pants NB6027sm01", "Learn C++ Mug", "Learn C Mug",
]  # fmt: skip


def boutique_rows():
    """A hoodie in three colours and two sizes, a cap that shares its picture, a card with none, and single items."""
    rows = [
        {"item": "H1", "id": f"H1-{size}-{colour}", "image": image, "title": "Trail Hoodie", "color": colour}
        | {"size": size, "price": price, "in_stock": (colour, size) != ("Red", "M"), "cost": "secret margin"}
        for colour, image in (("Red", "000.png"), ("Green", "036.png, 037.png"), ("Blue", "072.png"))
        for size, price in (("M", 50), ("XL", 55))
    ]
    rows += [
        {"item": "C1", "id": "C1", "image": "000.png", "title": "Trail Cap", "price": 12, "description": "Of merino."},
        {"item": "G1", "id": "G1", "title": "Gift Card", "price": 25, "brand": "The Who"},
        *(
            {"item": f"T{n}", "image": f"{100 + 9 * n}.png", "title": title, "price": 10 + n}
            for n, title in enumerate(TITLES)
        ),
    ]
    others = {"tr": "İzmir IŞIKLI şort", "th": "เสื้อยืดสีน้ำเงินสำหรับผู้ชาย", "ko": "파란색 운동화를 신은 남자"}
    rows += [
        {"item": code, "image": f"{340 + n}.png", "title": others[code], "language": code}
        for n, code in enumerate(others)
    ]
    return [row | {"language": row.get("language", "en")} for row in rows]
