"""Rolling back to a retained release, and resuming publishing."""

from ntl_tasks.admin.explain import require_live_release
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.releases.lifecycle import Release, activate_release, fetch_retained_releases, lock_releases


def roll_back_release(context: PipelineContext, release_id: int | None = None) -> Release:
    """Make `release_id` live, by default the one before the live release, and hold it until `resume_publishing`."""
    with context.database.transaction() as transaction:
        lock_releases(transaction)
        live, releases = require_live_release(transaction), fetch_retained_releases(transaction)
        if release_id is None:
            # A refresh at midnight has the inputs of that day's release, so rolling back to it would change nothing.
            choices = [release for release in releases[releases.index(live) :] if not release.has_same_inputs(live)]
            if not choices:
                advice = f"`ntl rollback --to {live.release_id}` holds it as it is."
                raise NtlError(f"No release before the live one is retained. {advice}")
        elif not (choices := [release for release in releases if release.release_id == release_id]):
            release_ids = ", ".join(str(release.release_id) for release in releases)
            raise NtlError(f"Release {release_id} is not retained. Choose from: {release_ids}.")
        activate_release(transaction, choices[0], hold=True)
    return choices[0]


def resume_publishing(context: PipelineContext) -> Release | None:
    """End the hold and make the latest release live. Return it, or None if nothing was held."""
    with context.database.transaction() as transaction:
        lock_releases(transaction)
        releases = fetch_retained_releases(transaction)
        if not any(release.held_since for release in releases):
            return None
        activate_release(transaction, releases[0])
    return releases[0]
