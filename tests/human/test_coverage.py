from benchmarks.changing_corpus import Case, measure


def test_the_headline_holds_the_truth_when_a_fifth_of_the_rows_are_replaced_by_worse_ones():
    held, _ = measure(Case(old_rate=0.1, new_rate=0.5, recall_on_new_rows=0.2), trials=50)
    assert held.min() >= 0.94
