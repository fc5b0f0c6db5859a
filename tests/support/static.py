from django.contrib.staticfiles import finders
from servestatic.middleware import ServeStaticMiddleware


class OnDemandMiddleware(ServeStaticMiddleware):
    """For SERVESTATIC_AUTOREFRESH, which finds each file when it is asked for.

    ServeStatic lists all files even then, and does it again for each test client.
    """

    def add_files_from_finders(self):
        for finder in finders.get_finders():
            for storage in finder.storages.values():
                self.insert_directory(storage.location, self.static_prefix)
