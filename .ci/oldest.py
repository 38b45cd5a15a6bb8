#!/usr/bin/env python3
"""Reads `cargo metadata`, and prints tests/engine's manifest with each of retrial's dependencies pinned to its floor."""

import json
import re
import sys
from typing import Any

PUBLISHED = ("retrial", "retrial-cli", "retrial-macros")
FEATURES = ("behave", "harness", "reqwest", "reqwest-0-12")


def floor(requirement: str) -> tuple[int, ...]:
    numbers = re.split(r"[,\s]", requirement.lstrip("^>="))[0].split(".")
    return tuple(int(number) for number in (numbers + ["0", "0"])[:3])


def is_pinned(package: Any, dependency: Any) -> bool:
    """Whether a harness with any features but `wire` gets it from the registry."""
    enabled = [entry for feature in FEATURES for entry in package["features"].get(feature, [])]
    is_used = not dependency["optional"] or f"dep:{dependency['rename'] or dependency['name']}" in enabled
    return is_used and dependency["kind"] != "dev" and "path" not in dependency


def main() -> None:
    packages: dict[str, Any] = {package["name"]: package for package in json.load(sys.stdin)["packages"]}
    engine = packages["retrial-engine-tests"]
    print('[workspace]\n[package]\nname = "oldest"\nedition = "2024"')
    for target in engine["targets"]:
        print(f'[[{target["kind"][0]}]]\nname = "{target["name"]}"\npath = {json.dumps(target["src_path"])}')

    # Pins apply to every platform, so they can stand in a table that is never built, and add nothing to the build.
    print("[target.'cfg(any())'.dependencies]")
    needed = [it for name in PUBLISHED for it in packages[name]["dependencies"] if is_pinned(packages[name], it)]
    pins = {it["rename"] or it["name"]: it for it in sorted(needed, key=lambda it: floor(it["req"]))}
    for key, it in pins.items():
        pin = ".".join(map(str, floor(it["req"])))
        if "<" in it["req"]:
            # Cargo would keep a pin beside the newest release in the range, so .ci/oldest lowers this one afterwards.
            print(f"# lower {it['name']} {pin}")
        else:
            print(f'{key} = {{ package = "{it["name"]}", version = "={pin}", default-features = false }}')

    print("[dependencies]")
    for it in engine["dependencies"]:
        source = f'path = {json.dumps(it["path"])}' if "path" in it else f'version = "{it["req"]}"'
        defaults = json.dumps(it["uses_default_features"])
        print(f'{it["name"]} = {{ {source}, default-features = {defaults}, features = {json.dumps(it["features"])} }}')


if __name__ == "__main__":
    main()
