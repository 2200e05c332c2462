"""The sizes of the synthetic logs."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Preset:
    day_count: int
    initial_user_count: int  # who signed up before the first day
    new_users_per_day: int
    articles_per_day: int
    reads_per_day: int
    apps_per_user: float = 19.5
    category_count: int = 26
    subgenre_count: int = 1  # above 1, each genre is split into that many
    share_without_apps: float = 0.04
    share_never_reading: float = 0.01

    def scale_by(self, factor: float) -> Preset:
        """Return a preset with `factor` times the users, articles and reads."""
        names = "initial_user_count", "new_users_per_day", "articles_per_day", "reads_per_day"
        return replace(self, **{name: round(getattr(self, name) * factor) for name in names})


TINY = Preset(5, 300, 40, 80, 1_200, apps_per_user=12, category_count=6, share_never_reading=0.05)
DEMO = Preset(10, 12_000, 800, 600, 30_000, share_never_reading=0.05)
# The sizes in the NTL paper: 830,000 users, 750,000 articles, 16 million reads, 3,600 test users on the last day.
PAPER = Preset(22, 757_000, 3_800, 34_000, 790_000)
# Unlike the paper: 390 genres, a few apps each, and half the users cold.
SPARSE = Preset(22, 360_000, 2_000, 5_000, 150_000, apps_per_user=6, subgenre_count=10, share_never_reading=0.5)
