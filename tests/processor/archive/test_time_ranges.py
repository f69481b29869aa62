import random

from scoregate_processor.archive.time_ranges import merge_ranges


def list_points(ranges):
    return [point for start, end in ranges for point in range(start, end + 1)]


def test_merged_ranges_cover_each_point_once():
    rng = random.Random(0)
    for _ in range(300):
        starts = rng.choices(range(100), k=rng.randrange(12))
        ranges = [(start, start + rng.choice([0, 1, 20])) for start in starts]
        max_count = rng.randrange(1, 14)
        merged = merge_ranges(ranges, max_count)
        points = list_points(merged)
        assert len(merged) <= max_count
        assert points == sorted(set(points))
        assert set(points) >= set(list_points(ranges))
        assert max_count < len(ranges) or set(points) == set(list_points(ranges))


def test_an_outlier_keeps_its_own_range():
    assert merge_ranges([(903, 910), (1, 1), (900, 901)], 2) == [(1, 1), (900, 910)]
