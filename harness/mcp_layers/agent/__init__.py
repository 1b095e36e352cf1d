"""The LangChain agent, and what models and hosts take. Importing the modules that use LangChain takes seconds."""
