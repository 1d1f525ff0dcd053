"""The miner's slow, obvious twin. `slots` maps a slot's number to its set of items."""

from itertools import combinations


def slots_of(itemset, slots):
    return sorted(slot for slot, items in slots.items() if items.issuperset(itemset))


def itemsets(slots, min_count):
    items = sorted(set().union(*slots.values()))
    candidates = (itemset for size in range(1, len(items) + 1) for itemset in combinations(items, size))
    found = {frozenset(itemset): slots_of(itemset, slots) for itemset in candidates}
    return {itemset: (len(at), at[0], at[-1]) for itemset, at in found.items() if len(at) >= min_count}


def closed(frequent):
    return {
        itemset: tally
        for itemset, tally in frequent.items()
        if not any(itemset < other and tally[0] == frequent[other][0] for other in frequent)
    }


def rules(slots, min_count, max_consequent):
    """(antecedent, consequent): (confidence, lifetime confidence, lift)"""
    frequent = itemsets(slots, min_count)
    found = {}
    for itemset, (count, first, last) in frequent.items():
        for size in range(1, min(max_consequent, len(itemset) - 1) + 1):
            for consequent in map(frozenset, combinations(itemset, size)):
                before = slots_of(itemset - consequent, slots)
                found[itemset - consequent, consequent] = (
                    count / len(before),
                    count / sum(first <= slot <= last for slot in before),
                    count / len(before) * len(slots) / frequent[consequent][0],
                )
    return found
