"""The built-in mechanisms. Every module here is imported, and so registers its mechanisms."""

from fleetveil.registry import import_every_module

import_every_module(__name__)
