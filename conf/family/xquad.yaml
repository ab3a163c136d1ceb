# The 48 English articles of XQuAD, each asked several questions (CC BY-SA 4.0; 0.6 MB, downloaded on first use).
kind: articles
path: https://raw.githubusercontent.com/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285/xquad.en.json
sha256: e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29
holdout_share: 0.85  # most of its few articles
checker: short_answer  # after a tool result, small models write sentences, which f1 punishes and contains rewards
