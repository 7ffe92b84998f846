"""Articles by made-up people, for the servers that the tutorials talk to. They are the same on every run."""

import base64
import email.utils
import random
from datetime import UTC, datetime, timedelta

REGULARS = ["Brannoc Oxenby", "Ciro Marlwick", "Delphine Tarnbrook", "Eskil Vellacourt", "Fenna Quillfeather"]
TOPICS = {
    "comp.lang.forth": ["Stack comments", "A smaller assembler", "Blocks or files", "Naming words"],
    "comp.lang.lisp": ["Tail calls", "Reader macros", "Conditions and restarts", "Hash tables"],
    "rec.food.baking": ["Rye starter", "Steam in the oven", "Soda bread", "Proofing overnight"],
    "sci.astro": ["Cleaning a mirror", "Double stars", "Dew on the lens", "A first telescope"],
}
OPENINGS = ["I tried this last week", "My notes say otherwise", "The old manual covers it", "A friend showed me how"]
ENDINGS = ["and it went well.", "but it took three attempts.", "so I would start small.", "though I may be wrong."]
FIRST_DAY = datetime(2004, 1, 1, 12, tzinfo=UTC)
THREADS_IN_A_GROUP = 100
ARTICLES_IN_A_THREAD = 5


def article(author: str, group: str, subject: str, date: datetime, name: str, body: str, parent: str = "") -> str:
    """Writes one article. `name` and `parent` are the local parts of its own Message-ID and of the one it answers."""
    references = f"References: <{parent}@made-up.example>\n" if parent else ""
    # This header does not compress, so that a rate limit makes a fetch last long enough to be interrupted.
    trace = base64.b64encode(random.Random(name).randbytes(600)).decode()
    return (
        f"Path: made-up.example!not-for-mail\nFrom: {author} <{author.split()[0].lower()}@made-up.example>\n"
        f"Newsgroups: {group}\nSubject: {subject}\nDate: {email.utils.format_datetime(date)}\n"
        f"Message-ID: <{name}@made-up.example>\nX-Trace: {trace}\n{references}\n{body}\n"
    )


def conversations(group: str) -> list[str]:
    """Writes threads in which the regulars answer each other, which puts their articles in Cur."""
    chance = random.Random(group)
    articles = []
    for thread in range(THREADS_IN_A_GROUP):
        topic = TOPICS[group][thread % len(TOPICS[group])]
        parent = ""
        for turn in range(ARTICLES_IN_A_THREAD):
            author = REGULARS[(thread + turn * (1 + thread % 4)) % len(REGULARS)]
            subject = f"Re: {topic}" if parent else topic
            date = FIRST_DAY + timedelta(days=73 * thread + turn)
            name = f"{group.rpartition('.')[2]}.{thread}.{turn}"
            lines = [f"{chance.choice(OPENINGS)}, {chance.choice(ENDINGS)}" for _ in range(8)]
            articles.append(article(author, group, subject, date, name, "\n".join(lines), parent))
            parent = name
    return articles


def archive() -> list[str]:
    """Returns twenty years of conversations, one question from a stranger, and a flood of spam."""
    articles = [text for group in TOPICS for text in conversations(group)]
    day = datetime(2024, 3, 1, 12, tzinfo=UTC)
    question = "My sourdough loaf comes out flat. What am I doing wrong?"
    articles.append(article("Hesper Wrenhollow", "rec.food.baking", "Flat loaf", day, "flat-loaf", question))
    offer = "Cheap watches for sale! Write today, and get a second watch for free. This offer will not come again."
    for number in range(60):
        articles.append(article(f"Seller{number}", "comp.lang.lisp", "Cheap watches", day, f"watches.{number}", offer))
    return articles


def as_rnews(articles: list[str]) -> str:
    return "".join(f"#! rnews {len(text.encode())}\n{text}" for text in articles)


# These two replies to the stranger's question are posted in the course of a tutorial.
ANSWER = article(
    "Fenna Quillfeather",
    "rec.food.baking",
    "Re: Flat loaf",
    datetime(2024, 3, 2, 12, tzinfo=UTC),
    "tired-starter",
    "Your starter may be tired. Feed it twice on the day before you bake.",
    parent="flat-loaf",
)
THANKS = article(
    "Hesper Wrenhollow",
    "rec.food.baking",
    "Re: Flat loaf",
    datetime(2024, 3, 5, 12, tzinfo=UTC),
    "thanks",
    "That worked. Thank you!",
    parent="tired-starter",
)
