"""Rebuild the packaged IDS table from mojidata's moji.db. `make lexicon` runs this."""

import gzip
import sqlite3
import sys

from idspect.lexicon.table import TABLE, Lexicon

if __name__ == "__main__":
    forms = sqlite3.connect(sys.argv[1]).execute("SELECT UCS, source, IDS FROM ids ORDER BY rowid")
    table = Lexicon.from_forms(forms).table
    text = "".join(f"{character}{table[character]}\n" for character in sorted(table))
    TABLE.write_bytes(gzip.compress(text.encode(), mtime=0))
