"""The Django project that the chaos processes run."""
