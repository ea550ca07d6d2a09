from functools import cache

import pytest
import random_models


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """Gives the folder of a small random checkpoint, by generator name."""

    @cache
    def make(name, **options):
        folder = tmp_path_factory.mktemp(name)
        random_models.save(name, folder, **options)
        return folder

    return make
