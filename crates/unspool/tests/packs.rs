//! Converting and checking packs.

use std::fs;

use unspool::{ErrorKind, Options, Pack, PackOptions, Tensor};

#[test]
fn a_converted_pack_has_the_same_elements_and_damage_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["a.safetensors", "b.npz"].map(|name| folder.path().join(name));
    let mut pack = Pack::default();
    pack.tensors.push(Tensor::of_bytes("x", "uint16", vec![2, 2], b"elements").unwrap());
    PackOptions::new().save(&first, &pack).unwrap();

    let options = PackOptions::new();
    let convert = || options.save(&second, &options.open(&first)?);
    convert().unwrap();
    assert!(options.is_pack(&second) && !options.is_pack("../../samples/reviews.tfrecord"));
    assert_eq!(convert().unwrap_err().kind(), ErrorKind::Io);
    let converted = options.open(&second).unwrap();
    assert_eq!(converted.files, std::slice::from_ref(&second));
    assert_eq!(converted.tensors[0].to_vec::<u16>().unwrap(), pack.tensors[0].to_vec::<u16>().unwrap());

    let mut bytes = fs::read(&second).unwrap();
    let at = bytes.windows(8).position(|window| window == b"elements").unwrap();
    bytes[at] ^= 1;
    fs::write(&second, bytes).unwrap();
    let found = Options::new().verify([&first, &second], false).unwrap();
    assert_eq!((found.files, found.packs, found.errors.len()), (2, 2, 1));
    assert_eq!((found.errors[0].kind(), found.errors[0].path()), (ErrorKind::Corrupt, Some(&*second)));
}

#[test]
fn an_interrupted_save_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for overwrite in [false, true] {
        let (options, path) = (PackOptions::new().overwrite(overwrite), folder.path().join("a.safetensors"));
        assert!(options.save_watching(&path, &Pack::default(), &|| false).is_err());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_tensor_is_read_only_as_its_own_type_and_names_are_unique() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("a.npz"), PackOptions::new());
    assert!(Tensor::from_slice("x", &[2, 2], &[1i16, 2, 3]).is_err());
    let mut pack = Pack::default();
    pack.tensors.push(Tensor::from_slice("x", &[3], &[1i16, -2, 3]).unwrap());
    options.save(&path, &pack).unwrap();

    pack.tensors.push(pack.tensors[0].clone());
    assert_eq!(options.clone().overwrite(true).save(&path, &pack).unwrap_err().field(), Some("x"));

    let stored = options.open(&path).unwrap();
    assert_eq!(stored.tensor("x").unwrap().to_vec::<i16>().unwrap(), [1, -2, 3]);
    assert_eq!(stored.tensor("x").unwrap().to_vec::<u16>().unwrap_err().kind(), ErrorKind::Schema);
}
