"""Queries to develop on, generated from the attributes of the `new` products. No reported figure uses them."""

import numpy as np
import polars as pl

TYPES = {
    "Tshirts": ("t-shirt|tee|tshirts|t shirts", "T-Shirt|tee-shirt|camiseta|maglietta"),
    "Shirts": ("shirt|shirts", "Hemd|chemise|camisa|camicia"),
    "Casual Shoes": ("casual shoes|sneakers", "Freizeitschuhe|baskets|zapatos informales|scarpe casual"),
    "Sports Shoes": (
        "sports shoes|trainers|running shoes",
        "Laufschuhe|chaussures de course|zapatillas|scarpe sportive",
    ),
    "Watches": ("watch|watches|wrist watch", "Uhr|montre|reloj|orologio"),
    "Handbags": ("handbag|purse|hand bag", "Handtasche|sac à main|bolso|borsa"),
    "Heels": ("heels|high heels", "Pumps|talons|tacones|tacchi"),
    "Sunglasses": ("sunglasses|shades|sun glasses", "Sonnenbrille|lunettes de soleil|gafas de sol|occhiali da sole"),
    "Wallets": ("wallet|wallets", "Geldbörse|portefeuille|cartera|portafoglio"),
    "Belts": ("belt|belts", "Gürtel|ceinture|cinturón|cintura"),
    "Backpacks": ("backpack|rucksack", "Rucksack|sac à dos|mochila|zaino"),
    "Socks": ("socks", "Socken|chaussettes|calcetines|calzini"),
    "Dresses": ("dress|dresses", "Kleid|robe|vestido|vestito"),
    "Sandals": ("sandals", "Sandalen|sandales|sandalias|sandali"),
    "Flip Flops": ("flip flops|slippers|flipflops", "Badelatschen|tongs|chanclas|infradito"),
}
COLOURS = {
    "Black": "schwarz|noir|negro|nero",
    "White": "weiß|blanc|blanco|bianco",
    "Blue": "blau|bleu|azul|blu",
    "Brown": "braun|marron|marrón|marrone",
    "Grey": "grau|gris|gris|grigio",
    "Red": "rot|rouge|rojo|rosso",
    "Green": "grün|vert|verde|verde",
}
GENDERS = {
    "Men": ("men|mens|men's|gents", "Herren|homme|hombre|uomo"),
    "Women": ("women|womens|ladies", "Damen|femme|mujer|donna"),
}
WORDY = [
    "show me {} please",
    "where can i get {}",
    "{} for my brother's wedding",
    "cheap {} with free delivery",
    "do you sell {}",
    "i would like some {}",
    "good quality {} on sale",
    "{} to wear on holiday",
    "new {} in stock",
    "want to order {} today",
]
NEGATED = [
    "{} but not {}",
    "{} no {}",
    "{} without {}",
    "{} excluding {}",
    "{} that are not {}",
    "{} other than {}",
    "{} -{}",
    "{}, anything but {}",
]
ABSENT = [
    "toaster",
    "dining table",
    "fishing rod",
    "motor oil",
    "piano",
    "vacuum cleaner",
    "olive oil",
    "smartphone",
    "curtains",
    "kayak",
    "hammer",
    "bed sheets",
    "cookbook",
    "paint brush",
    "teddy bear",
    "microwave oven",
    "golf clubs",
    "garden chair",
    "baby bottle",
    "skateboard",
    "light bulb",
    "red wine",
    "water bottle",
    "sleeping bag",
    "yoga mat",
    "black pepper",
    "running machine",
    "shoe rack",
    "watch repair",
    "silver spoons",
    "blue cheese",
    "opening hours",
    "qwerty",
    "track my order",
    "dog collar",
    "pink roses",
    "snow shovel",
    "cufflinks",
    "wedding cake",
    "leather sofa",
]


def dev_judgments(catalog, count=70):
    """Query, image, relevance and kind: 2 where every attribute is right, 1 where the type is and one other is not."""
    random, rows = np.random.default_rng(0), []
    products = catalog.with_columns(brand=pl.col("title").str.split(" ").list.first().str.to_lowercase())

    def pick(choices):
        return str(random.choice(choices.split("|") if isinstance(choices, str) else choices))

    for kind in ("plain", "typo", "wordy", "negation", "foreign"):
        queries = set()
        while len(queries) < count * (1 + (kind == "plain")):
            product = products.row(int(random.integers(len(products))), named=True)
            wanted = [
                name for name, share in (("gender", 0.4), ("brand", 0.25), ("colour", 0.7)) if random.random() < share
            ]
            wanted = [name for name in wanted if name != "gender" or product[name] in GENDERS]
            noun = pick(TYPES[product["type"]][0]) if product["type"] in TYPES else product["type"].lower()
            words = [pick(GENDERS[product[n]][0]) if n == "gender" else product[n].lower() for n in wanted]
            query, wrong = " ".join([*words, noun]), [pl.col(name) != product[name] for name in wanted]
            if kind == "typo":
                word = max(query.split(), key=len)
                at = int(random.integers(1, len(word)))
                slips = [
                    word[:at] + word[at + 1 :],
                    word[:at] + word[at - 1 :],
                    word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :],
                ]
                query = query.replace(word, pick(slips))
            elif kind == "wordy":
                query = pick(WORDY).format(query)
            elif kind == "negation":
                name = pick(["colour", "colour", "brand"])
                query, wrong = pick(NEGATED).format(noun, product[name].lower()), [pl.col(name) == product[name]] * 2
            elif kind == "foreign":
                if product["type"] not in TYPES or "brand" in wanted or product["colour"] not in COLOURS:
                    continue
                language = int(random.integers(4))
                names = [GENDERS[product[n]][1] if n == "gender" else COLOURS[product[n]] for n in wanted]
                query = " ".join(own.split("|")[language] for own in (TYPES[product["type"]][1], *names))
            graded = products.filter(type=product["type"]).select("image", relevance=2 - sum(wrong, pl.lit(0)))
            if query not in queries and (graded["relevance"] == 2).sum() >= 2:
                queries.add(query)
                rows += [(query, image, grade, kind) for image, grade in graded.iter_rows() if grade > 0]
    return pl.DataFrame(rows, ["query", "image", "relevance", "kind"], orient="row")
