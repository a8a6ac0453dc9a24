def pytest_configure(config):
    config.addinivalue_line("markers", "pynndescent: needs pynndescent, which compiles for minutes on a new install")
