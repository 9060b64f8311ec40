from kerasmed.serving.predictor import Predictor

from .task import Shrink


class ScorePredictor(Predictor):
    def prepare(self, case):
        return Shrink()(case)

    def inputs(self, prepared):
        return {"volume": prepared["volume"][None]}

    def answer(self, case, prepared, model, outputs):
        return {"score": model(self.inputs(prepared))["score"][0]}
