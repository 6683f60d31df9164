"""Enforces the cluster's NetworkPolicies on one node, with nftables.

It follows the NetworkPolicy specification, and shares no code with Elasti. As in most network plugins, a connection is
judged after kube-proxy has chosen its endpoint, the node's own connections always pass, and so does any that is
already open. It ends when a watch does, and is started again. Its rules stay in force meanwhile.
"""

import json
import os
import queue
import ssl
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Event = tuple[str, Json]

PATHS = {
    "policies": "/apis/networking.k8s.io/v1/networkpolicies",
    "pods": "/api/v1/pods",
    "namespaces": "/api/v1/namespaces",
}


@dataclass
class Direction:
    """How one of the two directions is spelled in a policy, and in a rule."""

    policy_type: str
    rules: str
    peers: str
    pod_address: str
    peer_address: str


INGRESS = Direction("Ingress", "ingress", "from", "daddr", "saddr")
EGRESS = Direction("Egress", "egress", "to", "saddr", "daddr")


def selects(selector: Json, item: Json) -> bool:
    labels = item["metadata"].get("labels", {})

    def holds(term: Json) -> bool:
        is_listed = labels.get(term["key"]) in term.get("values", [])
        exists = term["key"] in labels
        outcomes = {"In": is_listed, "NotIn": not is_listed, "Exists": exists}
        return outcomes.get(term["operator"], not exists)

    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(map(holds, selector.get("matchExpressions", [])))


def addresses(pod: Json) -> list[str]:
    status = pod["status"]
    if pod["spec"].get("hostNetwork") or status.get("phase") in ("Succeeded", "Failed"):
        return []
    return [entry["ip"] for entry in status.get("podIPs", [])]


def match_address(field: str, address: str, operator: str = "") -> str:
    return f"{'ip6' if ':' in address else 'ip'} {field} {operator} {address}"


def match_ports(rule: Json, destination: Json | None) -> Iterator[str]:
    """A port's name means the port that has it on the destination pod."""
    if not rule.get("ports"):
        yield ""
    for port in rule.get("ports", []):
        protocol, number = port["protocol"].lower(), port.get("port")
        if number is None:
            yield f"meta l4proto {protocol}"
        elif isinstance(number, int):
            yield f"{protocol} dport {number}-{port.get('endPort', number)}"
        elif destination:
            for container in destination["spec"]["containers"]:
                for declared in container.get("ports", []):
                    if declared.get("name") == number:
                        yield f"{protocol} dport {declared['containerPort']}"


class Cluster:
    def __init__(self) -> None:
        self.objects: dict[str, dict[str, Json]] = {kind: {} for kind in PATHS}

    def record(self, kind: str, event: Json) -> None:
        uid = event["object"]["metadata"]["uid"]
        self.objects[kind][uid] = event["object"]
        if event["type"] == "DELETED":
            del self.objects[kind][uid]

    def pods(self, namespaces: set[str], selector: Json) -> Iterator[Json]:
        for pod in self.objects["pods"].values():
            if pod["metadata"]["namespace"] in namespaces and selects(selector, pod):
                yield pod

    def match_peers(
        self, peers: list[Json], home: str, field: str
    ) -> Iterator[tuple[str, Json | None]]:
        """Each peer's match, with its pod if it is one."""
        if not peers:
            yield "", None
        for peer in peers:
            if block := peer.get("ipBlock"):
                holes = [match_address(field, x, "!=") for x in block.get("except", [])]
                yield " ".join([match_address(field, block["cidr"]), *holes]), None
                continue
            namespaces = {home}
            if "namespaceSelector" in peer:
                namespaces = {
                    namespace["metadata"]["name"]
                    for namespace in self.objects["namespaces"].values()
                    if selects(peer["namespaceSelector"], namespace)
                }
            for pod in self.pods(namespaces, peer.get("podSelector", {})):
                for address in addresses(pod):
                    yield match_address(field, address), pod

    def chain(self, direction: Direction) -> list[str]:
        """What a policy allows returns from the chain. The rest of its pods' is refused."""
        allowed, refused = set(), set()
        for policy in self.objects["policies"].values():
            spec, home = policy["spec"], policy["metadata"]["namespace"]
            if direction.policy_type not in spec["policyTypes"]:
                continue
            for pod in self.pods({home}, spec["podSelector"]):
                for address in addresses(pod):
                    isolated = match_address(direction.pod_address, address)
                    refused.add(f"{isolated} reject")
                    for rule in spec.get(direction.rules, []):
                        peers = rule.get(direction.peers, [])
                        field = direction.peer_address
                        for peer, peer_pod in self.match_peers(peers, home, field):
                            if peer and peer.split()[0] != isolated.split()[0]:
                                continue  # They are of different address families.
                            destination = pod if direction is INGRESS else peer_pod
                            for port in match_ports(rule, destination):
                                allowed.add(f"{isolated} {peer} {port} return")
        return sorted(allowed) + sorted(refused)

    def ruleset(self) -> str:
        lines = ["table inet policies", "delete table inet policies"]
        if not self.objects["policies"]:
            return "\n".join(lines)
        lines.append("table inet policies {")
        for direction in (INGRESS, EGRESS):
            lines += [f"chain pod_{direction.rules} {{", *self.chain(direction), "}"]
        lines += [
            "chain forward { type filter hook forward priority filter",
            "ct state established,related accept",
            "meta l4proto ipv6-icmp accept",
            "jump pod_egress",
            "jump pod_ingress",
            "}",
            "}",
        ]
        return "\n".join(lines)


def fetch(path: str) -> Iterator[Json]:
    folder = Path(os.environ["CLUSTER_DIR"])
    token = (folder / "tokens.csv").read_text().split(",")[0]
    request = urllib.request.Request(
        sys.argv[1] + path, headers={"Authorization": f"Bearer {token}"}
    )
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    return map(json.loads, opener.open(request))


def watch(kind: str, version: str, events: queue.SimpleQueue[Event]) -> None:
    try:
        for event in fetch(f"{PATHS[kind]}?watch=1&resourceVersion={version}"):
            events.put((kind, event))
    finally:
        os._exit(1)


def main() -> None:
    cluster = Cluster()
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    for kind, path in PATHS.items():
        listing = next(fetch(path))
        for item in listing["items"]:
            cluster.record(kind, {"type": "ADDED", "object": item})
        arguments = (kind, listing["metadata"]["resourceVersion"], events)
        threading.Thread(target=watch, args=arguments, daemon=True).start()

    in_force = None
    while True:
        if events.empty() and (ruleset := cluster.ruleset()) != in_force:
            subprocess.run(["nft", "-f", "-"], input=ruleset, text=True, check=True)
            in_force = ruleset
        cluster.record(*events.get())


main()
