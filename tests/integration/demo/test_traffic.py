from collections import Counter
from ipaddress import ip_address

from consumer.cli.demo import FLOOD_CYCLE, FLOODER, SCANNER, Shop


def hits(start, end):
    shop = Shop()
    return [hit for second in range(start, end) for hit in shop.during(second)]


def heaviest(start, end):
    return Counter(hit.visitor.ip for hit in hits(start, end)).most_common(1)[0][0]


def test_the_flood_leads_at_once_then_ends_and_comes_again_from_elsewhere():
    assert heaviest(-300, 1) == FLOODER
    assert heaviest(240, 300) != FLOODER
    assert heaviest(FLOOD_CYCLE - 60, FLOOD_CYCLE) == "203.0.113.67"


def test_the_past_is_quiet():
    past = hits(-700, -370)
    assert len({hit.id for hit in past}) == len(past)
    assert not {FLOODER, SCANNER} & {hit.visitor.ip for hit in past}


def test_no_address_is_a_real_one():
    assert not any(ip_address(hit.visitor.ip).is_global for hit in hits(-10, 10))
