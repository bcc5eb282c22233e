"""The transcripts' words for witnesses, and for the bridge that goes with them.

0 scope patience=20              from now on, syncs have this scope
0 cluster n1 n2 patience=20      the same; and these nodes are up, with witnesses that beat every other second
0 record a running n1 spare=true an intent with a footprint, and the bridge's status while it is running
1 look n1 a b                    a witness's inventory; task a has the one copy a.1
2 see n1 a old:owned=false new   its status, with these copies
3 unsee n1 a
4 watch n1                       its heartbeat
"""

from trueup.messages import Footprint, SeenTask

WORDS = ("scope", "cluster", "record", "look", "see", "unsee", "watch")
SYSTEM = "made-up"


def heartbeats(steps, end):
    nodes = [node for _, words in steps if words[0] == "cluster" for node in words[1:] if "=" not in node]
    return [(second, ["watch", node]) for second in range(2, int(end), 2) for node in nodes]


def events(words, value_of, attempt_of):
    def pairs(texts):
        return {name: value_of(value) for name, value in (text.split("=", 1) for text in texts)}

    def split_off(model):
        return {name: named.pop(name) for name in model.model_fields if name in named}

    kind, plain = words[0], [word for word in words[1:] if "=" not in word.partition(":")[0]]
    named = pairs(word for word in words[1:] if word not in plain)
    if kind in ("scope", "cluster"):
        inventories = [{"type": "inventory", "node": node, "tasks": []} for node in plain]
        nodes = [{"type": "node", "node": node, "state": "up"} for node in plain]
        return [{"type": "scope", "scope": {"system": SYSTEM} | named}, *inventories, *nodes]
    if kind == "record":
        names = attempt_of(plain[0]) | {"node": plain[2]}
        footprint = {"seen_as": names["task"]} | split_off(Footprint)
        intent = names | {"type": "intent", "want": plain[1], "footprint": footprint} | named
        return [intent, *[names | {"type": "status", "state": "running"}] * (plain[1] == "running")]
    common = {"witness": True, "node": plain[0]}
    if kind == "watch":
        return [common | {"type": "heartbeat"}]
    if kind == "look":
        shared = split_off(SeenTask)
        tasks = [{"task": task, "copies": [{"id": f"{task}.1"}]} | shared for task in plain[1:]]
        return [common | {"type": "inventory", "system": SYSTEM, "obeys": True, "tasks": tasks} | named]
    copies = [word.split(":") for word in plain[2:] or [f"{plain[1]}.1"]]
    status = {
        "type": "status",
        "task": plain[1],
        "copies": [{"id": id} | pairs(rest) for id, *rest in copies],
    }
    return [common | status | {"state": "running" if kind == "see" else "lost"} | named]
