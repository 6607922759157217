"""Assertions that say what they saw."""


def expect(actual: object, expected: object, what: str) -> None:
    assert actual == expected, f"{what}: expected {expected!r}, got {actual!r}"


def expect_in(part: str, text: str, what: str) -> None:
    assert part in text, f"{what}: expected {part!r} in {text!r}"
