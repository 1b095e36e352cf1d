"""pytest.main(), called again and again."""


def test_later_runs_in_one_process_are_judged_as_the_first(project):
    project.server()
    project.configure()
    project.write(
        "conftest.py",
        '''
        from mcp_layers import Problem, check

        @check("team.holds", severity="note")
        async def holds(server):
            """It holds."""
            yield Problem()
        ''',
    )
    # The first run ends early, with its libraries still being imported.
    project.write(
        "twice.py",
        """
        import pytest
        def run(*words): return int(pytest.main(["-p", "no:langsmith_plugin", "-k", "team or client.connects", *words]))
        class Stop:
            def pytest_runtest_setup(self): pytest.exit("enough")
        print(int(pytest.main(["-p", "no:langsmith_plugin", "-k", "client"], [Stop()])), run(), run())
        """,
    )
    ran = project.run("python", "twice.py")
    assert (ran.output.splitlines()[-1], [one.check for one in ran.target().findings]) == ("2 0 0", ["team.holds"]), ran
