"""For each format, texts that have it and texts that do not. These run on Pyodide too."""

import pytest

from mobpack_runtime.schemas import schema_errors

CASES = {
    "date-time": (
        ["2027-01-05T09:00:00Z", "2024-02-29t23:59:59.123456789+05:30", "1998-12-31T23:59:60Z"],
        ["next Tuesday", "2027-01-05", "2027-01-05T09:00:00", "2027-02-29T09:00:00Z", ""],
    ),
    "date": (
        ["2024-02-29"],
        ["2023-02-29", "20240229", "2024-W01-1", "२०२४-01-01", "2024-01-01\n"],
    ),
    "time": (
        ["09:00:00Z", "15:59:60-08:00"],
        ["09:00", "24:00:00Z", "09:00:00", "09:00:60Z", "09:00:00+24:00"],
    ),
    "duration": (
        ["P1D", "PT1H30M", "P1Y2M3DT4H5M6S", "P2W", "PT0.5S", "PT1H5S"],
        ["P", "PT", "P1DT", "P1H", "P1W2D", "1 day", "P2D1Y"],
    ),
    "email": (
        ["ann@example.com", "a.b+c@sub.example.co", '"a @b"@example.com', "a@[127.0.0.1]"],
        ["next Tuesday", "@", "ann@", "a b@example.com", "a..b@example.com", "Ann <a@example.com>"],
    ),
    "idn-email": (["zoë@bücher.example"], ["zoë", "z ë@example.com"]),
    "hostname": (["example.com", "a-1"], ["", "-a.com", "a_b.com", "a..b", "a" * 64, "bü.example"]),
    "idn-hostname": (["bücher.example", "उदाहरण.भारत"], ["bü cher", "-ü.example"]),
    "ipv4": (["192.0.2.1"], ["192.0.2", "192.0.2.256", "192.0.02.1", "::1"]),
    "ipv6": (["2001:db8::1", "::ffff:192.0.2.1"], ["192.0.2.1", ":::", "fe80::1%eth0"]),
    "uri": (
        ["https://me@example.com:8/a%20b?c=d#e", "mailto:a@b.c", "urn:x:1", "http://[::1]/"],
        ["example.com", "/a", "http://a b", "http://a/%zz", "http://a:b/", "http://[x]/", "a:ü"],
    ),
    "uri-reference": (["", "../a?b#c", "//example.com", "a:b"], ["a b", "#a#b", "1:a", "\\a"]),
    "iri": (["https://bücher.example/ü"], ["/ü", "http://a b"]),
    "iri-reference": (["/ü"], ["ü ü"]),
    "uuid": (
        ["123E4567-e89b-12d3-a456-426614174000"],
        ["123e4567e89b12d3a456426614174000", "123e4567-e89b-12d3-a456-42661417400g"],
    ),
    "json-pointer": (["", "/a/0/~0~1"], ["a", "/~2"]),
    "relative-json-pointer": (["0", "1/a", "2#"], ["", "/a", "01"]),
}


def fits(name, value):
    return not schema_errors({"format": name}, value)


@pytest.mark.parametrize("name", CASES)
def test_a_format_takes_its_values_and_no_others(name):
    good, bad = CASES[name]
    assert [text for text in good if not fits(name, text)] == []
    assert [text for text in bad if fits(name, text)] == []
    assert fits(name, 5) and fits(name, None)


def test_an_unknown_format_is_an_annotation():
    assert fits("file", "anything at all") and fits("color", "") and fits("int32", "x")
