"""Reads the exports of recorded LLM traffic: first the calls, then the conversations that they make up."""
