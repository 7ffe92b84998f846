"""Runs SpamAssassin, with its packaged rules and no network, on the labelled archive that curation is measured on."""

import gzip
import os
import re
import subprocess
from pathlib import Path

CORPORA = Path(os.environ["COMPEER_CORPORA"])


def flagged_by_id(mbox: bytes) -> dict[str, bool]:
    command = ["spamassassin", "--local", "--mbox", "--nocreate-prefs", "--cf=report_safe 0", "--cf=use_bayes 0"]
    # SpamAssassin knows the start of a message only by a line with an address and a date.
    mbox = re.sub(rb"(?m)^From .*$", b"From nobody@made-up.example  Thu Jan  1 00:00:00 2015", mbox)
    marked = subprocess.run(command, input=mbox, capture_output=True, check=True).stdout.decode("latin-1")
    flagged = {}
    for message in re.split(r"\n(?=From nobody@)", marked):
        head = message.split("\n\n")[0]
        if found := re.search(r"(?im)^Message-ID:\s*(<\S+>)", head):
            flagged[found[1]] = "\nX-Spam-Flag: YES" in head
    return flagged


def main() -> None:
    lines = (CORPORA / "comp.lang.lisp.2016-2017h1.labels").read_text().splitlines()
    labels = {line.split()[1]: line.split()[0] for line in lines if line.startswith(("spam", "unsure"))}
    flagged = flagged_by_id(gzip.decompress((CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz").read_bytes()))
    for kind in ("spam", "wanted"):
        flags = [is_flagged for name, is_flagged in flagged.items() if labels.get(name, "wanted") == kind]
        print(f"{kind}: {flags.count(False)} of {len(flags)} pass")


if __name__ == "__main__":
    main()
