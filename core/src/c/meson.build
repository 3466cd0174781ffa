c_api_sources = []
