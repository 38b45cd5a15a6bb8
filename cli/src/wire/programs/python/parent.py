"""Runs a Python program, after its libraries have been imported once for many runs.

`learn LIST KIND TARGET ARGUMENTS..` runs the program, and notes in the file LIST each module that it looks for.
`serve LIST KIND TARGET ARGUMENTS..` imports the libraries among those, and forks a run of the program for each request.
KIND says whether TARGET is a `script` or a `module`.
"""

import os
import sys

MODE, LIST, KIND, TARGET = sys.argv[1:5]
del sys.argv[:4]
if sys.path[0] == "":
    del sys.path[0]
    HOME = [os.path.dirname(os.path.realpath(TARGET)) if KIND == "script" else os.getcwd()]
else:
    HOME = []  # PYTHONSAFEPATH is set.


def run() -> None:
    """Does what the interpreter would have done with the program's own command line."""
    try:
        if KIND == "module":
            import runpy

            runpy.run_module(TARGET, run_name="__main__", alter_sys=True)
        else:
            main = sys.modules["__main__"] = type(sys)("__main__")
            main.__file__, main.__builtins__ = os.path.abspath(TARGET), sys.modules["builtins"]
            with open(TARGET, "rb") as source:
                code = compile(source.read(), main.__file__, "exec")
            exec(code, vars(main))
    except Exception as error:
        frames = error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


class Learner:
    """A finder that finds nothing."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        with open(LIST, "a", encoding="utf-8") as names:
            print(name, file=names)


def import_libraries() -> "list[str]":
    """Gives the variables that they have read. It exits if they have done what a fork would not do anew."""
    import importlib.util
    import site

    folders = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
    folders = tuple(os.path.join(folder, "") for folder in folders)
    variables: "set[str]" = set()

    def is_library(spec: object) -> bool:
        places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or [])
        return all(place.startswith(folders) for place in places)

    class Watched(type(os.environ)):
        def __getitem__(self, name: str) -> str:
            variables.add(name)
            return super().__getitem__(name)

    with open(LIST, encoding="utf-8") as names:
        wanted = [name for name in dict.fromkeys(names.read().split()) if "__main__" not in name]
    wanted = [name for name in wanted if KIND == "script" or name.partition(".")[0] != TARGET.partition(".")[0]]
    files, plain = os.listdir("/proc/self/fd"), type(os.environ)
    os.environ.__class__ = Watched
    for name in wanted:
        try:
            package = importlib.util.find_spec(name.partition(".")[0])
            if name not in sys.modules and package and is_library(package):
                importlib.import_module(name)
        except Exception:
            pass  # The program meets the same error, if it does more than look for the module.
    os.environ.__class__ = plain
    # A lazy module would load itself if it were asked.
    modules = [module for module in list(sys.modules.values()) if issubclass(type(module), type(sys))]
    specs = [object.__getattribute__(module, "__dict__").get("__spec__") for module in modules]
    if os.listdir("/proc/self/fd") != files or not all(is_library(spec) for spec in specs if spec):
        sys.exit(1)
    return sorted(variables)


def serve() -> None:
    """Returns only in a forked process, which is then to run the program."""
    import gc
    import json

    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    with open(os.devnull, "r+b") as nothing:
        for number in (0, 1):
            os.dup2(nothing.fileno(), number)
    try:
        import ctypes

        # Under Yama, only this lets the supervisors of the harness trace a process that they have not started.
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    except ImportError:
        pass
    sys.path[:0] = HOME
    variables = import_libraries()
    sys.stdout.flush()
    gc.freeze()
    replies.write(json.dumps(variables).encode() + b"\n")
    for line in requests:
        request = json.loads(line)
        if "reap" in request:
            os.waitpid(request["reap"], 0)
            continue
        files = [os.open(request["input"], os.O_RDONLY), os.open(request["output"], os.O_WRONLY)]
        child = os.fork()
        try:
            os.setpgid(child, 0)
        except OSError:
            pass  # The child has been quicker, and has gone on to another program or session.
        if child == 0:
            for number, file in enumerate(files + files[1:]):
                os.dup2(file, number)
        for file in files:
            os.close(file)
        if child == 0:
            requests.close()
            replies.close()
            os.environ.update(request["variables"])
            sys.argv[1:] = request["arguments"]
            return
        replies.write(b"%d\n" % child)
    os._exit(0)


if MODE == "learn":
    sys.path[:0] = HOME
    sys.meta_path.insert(0, Learner)
else:
    serve()
run()
