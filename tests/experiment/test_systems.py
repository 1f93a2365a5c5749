from spkcore.experiment.systems import contenders, format_system_spec, parse_system


def test_specs_round_trip_and_names_are_unique():
    texts = ["wlda,n=0.25,distance=mahalanobis,vectors=ssv", "lda,pca=9,length_norm=false", "lda", "fishervoice,R=3"]
    specs = [parse_system(text) for text in texts]
    assert [parse_system(format_system_spec(spec.config, spec.vector_set_name)) for spec in specs] == specs
    assert len({system.name for system in contenders(specs * 2)}) == 4
