"""What `engines.spark.connect` takes for granted. If this fails, mend that file, or delete it."""

import inspect

import pytest


@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
def test_a_checkpoint_is_still_tied_to_the_active_session_by_two_private_fields():
    from pyspark.sql.connect import conversion, dataframe, plan

    assert "SparkSession.active()" in inspect.getsource(conversion.proto_to_remote_cached_dataframe)
    assert "self._session" in inspect.getsource(dataframe.DataFrame.__init__)
    assert "self._plan" in inspect.getsource(dataframe.DataFrame.__init__)
    assert "self._spark_session" in inspect.getsource(plan.CachedRemoteRelation.__init__)
