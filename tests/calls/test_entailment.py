"""How a response is split into claims, and which premises each is tested against."""


def test_a_text_is_split_into_the_sentences_that_say_something():
    from pipeline.calls.local_model import sentences  # here, so that collecting the tests does not import torch

    assert sentences("It costs 4.50 euros, e.g. by card. Thanks!\n---") == [
        "It costs 4.50 euros, e.g. by card.",
        "Thanks!",
    ]


def test_a_claim_is_tested_against_the_closest_passage_and_the_closest_sentences():
    from pipeline.calls.local_model import premises_for

    passages = ["We ship on Mondays. Delivery takes two days.", "Bikes cost 900 euros. Helmets are free."]
    assert premises_for("Delivery takes two days, and helmets are free.", passages) == [
        "We ship on Mondays. Delivery takes two days.",
        "Delivery takes two days. Helmets are free.",
    ]
