"""The Merkle leaf of an event as it is delivered: `python leaf.py < events.jsonl`."""

import re
import sys
from hashlib import sha256

ERASED = rb'(\[erased by erasure_\w+\])|"(\[erased by erasure_\w+\])":"\2"'


def hashed(text):
    return sha256(text).hexdigest().encode()


def leaf(line):
    if salted := re.fullmatch(rb'(.*),"salts":"([^" ]+) ([^"]+)"}', line):
        rest, seed, places = salted.groups()
        kept, hashes = b"", []
        for n, (skip, size, given) in enumerate(re.findall(rb"(\d+)\+(\d+):?(\w*)", places)):
            start, end = int(skip), int(skip) + int(size)
            kept, value, rest = kept + rest[:start], rest[start:end], rest[end:]
            if not (len(given) == 64 and re.fullmatch(ERASED, value)):
                salt = given if len(given) == 32 else hashed(b"%b %d" % (seed, n))[:32]
                given = hashed(salt + value)
            hashes.append(skip + b":" + given)
        line = kept + rest + b',"commitments":"' + b" ".join(hashes) + b'"}'
    return sha256(b"\0" + line).digest()


if __name__ == "__main__":
    for each in sys.stdin.buffer:
        print(leaf(each.rstrip(b"\r\n")).hex())
