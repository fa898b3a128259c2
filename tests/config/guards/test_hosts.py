"""Addresses are only judged here. None is dialled."""

import pytest

from reconciler.config.guards.hosts import AllowList, loopback_ports, split_host

NOT_PUBLIC = (
    *("127.0.0.1", "127.8.9.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.0.9", "100.64.0.1"),
    *("192.0.0.8", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fe80::1%lo", "fd00::1", "fec0::1"),
    *("::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::1", "::10.0.0.1", "no address"),
)


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_no_name_or_star_admits_an_address_that_is_not_public(address):
    assert not AllowList(["*", "example.org"], [5432]).admits(address, 443)


def test_a_private_address_is_admitted_where_it_is_listed():
    allowed = AllowList(["10.1.0.0/16", "192.168.1.5:8080", "[fd00::1]:443"], [5432])
    admitted = [("10.1.2.3", 1), ("::ffff:10.1.2.3", 1), ("192.168.1.5", 8080), ("fd00::1", 443), ("::1", 5432)]
    refused = [("10.2.0.1", 443), ("192.168.1.5", 22), ("fd00::1", 80), ("10.9.9.9", 5432)]

    assert [each for each in admitted + refused if allowed.admits(*each)] == admitted
    assert AllowList([]).admits("93.184.216.34", 443)


def test_a_name_matches_whole_labels_in_any_spelling():
    allowed = AllowList(["Example.org.", "*.example.net", "one.test:8443", "한국.test"])
    listed = ["EXAMPLE.org.:443", "a.b.example.net:80", "one.test:8443", "xn--3e0b707e.test:443"]
    others = ["a.example.org:443", "example.org.other.test:443", "example.net:443", "badexample.net:443", "one.test:1"]

    assert [each for each in listed + others if allowed.lists(*split_host(each))] == listed


@pytest.mark.parametrize("text", ["", "a b", "a\0.example.net", "a/b", "a@b", "a:0", "a:70000", "a..b", "a" * 64])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ValueError, match=r"host|port"):
        split_host(text)


def test_a_port_can_be_listed_as_a_host():
    assert loopback_ports(["localhost:5432", "127.0.0.1:6379", "a.test:9000", "*", "10.0.0.0/8"]) == [5432, 6379]
