from tests.fuzzing.quick import assert_finds_nothing


def test_the_fuzzer_of_checkpoints_finds_nothing():
    assert_finds_nothing("checkpoints", 500)
