"""Reads what `ptop stat --json` prints."""
import json


def read_counts(text):
    """Maps each event, or (thread name, event), to its object, with "value" None if uncounted."""
    counts = {}
    for line in text.splitlines():
        if line.startswith("{"):
            count = json.loads(line)
            printed = count["counter-value"]
            count["value"] = None if printed.startswith("<") else float(printed)
            thread = count.get("thread", "").rpartition("-")[0]
            counts[(thread, count["event"]) if thread else count["event"]] = count
    return counts
